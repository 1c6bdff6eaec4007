"""What Linode has billed, and who used it."""
