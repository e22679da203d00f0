"""Relations, the tenant mapping and unresolved rows."""
