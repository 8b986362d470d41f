"""The stack's job: verdicts on scripts and programs, learned from a folder for each class."""
