version: v2
lint:
  use:
    - STANDARD
    - COMMENT_ENUM
    - COMMENT_RPC
    - COMMENT_SERVICE
