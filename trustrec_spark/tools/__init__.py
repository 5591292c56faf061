"""The commands beside the job: tune, study, show, report and demo."""
