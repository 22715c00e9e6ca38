"""What joins the stages: decode, batch, infer, fit and store."""
