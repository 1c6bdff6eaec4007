"""Whether a NodePool or a LinodeNodeClass may be used, and if not, which field is at fault."""
