"""Skills turn a mind's words into steps. Rules say what the steps' effects come to."""
