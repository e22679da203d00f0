"""What on-call uses: status, trace, quarantine, replay, erasure and retention."""
