"""Events in; comments, checks and statuses out."""
