"""Sets each operator's GPU time beside the least that the card needs for its FLOPs and bytes."""
