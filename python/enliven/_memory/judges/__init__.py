"""Judges say which conditions hold, and on which memory. They decide nothing."""
