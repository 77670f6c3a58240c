"""The jobs of `sweep.py`."""
