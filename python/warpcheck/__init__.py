"""warpcheck's part in a Python process: an adapter for each client of CUDA, and the pytest plugin.

It is imported before pytest is, hence PYTEST_DONT_REWRITE.
"""
