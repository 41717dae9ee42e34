"""What `sdk_check.py` checks. Importing a module registers its checks."""
