"""What looks at the data, and changes none of it. A comparison keeps only its result. Start at `status.py`.

`health/` turns the status into problems, and `trace/` tells one row's story. `verify.py` compares the targets with
staging, and `source_comparison.py` staging with the source. The rest are their parts, and the console's lists.
"""
