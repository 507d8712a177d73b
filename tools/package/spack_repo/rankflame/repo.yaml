repo:
  namespace: rankflame
  api: v2.0
