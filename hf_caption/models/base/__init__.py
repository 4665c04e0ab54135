"""What every family inherits."""
