"""The job's stages, in order."""
