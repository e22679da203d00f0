"""Moving the clocks of the targets that read one. Start at `stepping.py`.

The clock is one more input. A step stores the new time, and with it a changed-key set of what that can change, which
the target then applies like any other. `values.py` computes the SELECT's readings of the clock, and `turning.py` finds
the rows for which a comparison with one turns.
"""
