"""What at least two of the estimators need."""
