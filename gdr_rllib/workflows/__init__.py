"""What users do, from Python or the command line: train, resume, evaluate, tune, report, export, solve."""
