"""How a SELECT reads the clock.

`calls.py` finds `now()` and its kin, and makes them read the time of the target's last step. `readings.py` says what a
step can change. `words.py` is about text such as 'today', which PostgreSQL would read by the real clock.
"""
