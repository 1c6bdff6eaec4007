"""Instance mode: what a plain Linode is made of, and what it is told so that it joins the cluster."""
