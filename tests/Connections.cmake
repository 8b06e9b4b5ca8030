# Verbs connections: their number, their credits, and links that are slow or down.
