"""The Pearson baselines: UPCC, IPCC and WSRec."""
