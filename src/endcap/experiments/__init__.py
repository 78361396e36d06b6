"""Assignment, the analysis of tests, bandits and off-policy estimates. Logs are passed in."""
