"""How much one call, and one caller, may ask of the service."""

MAX_BODY_BYTES = 4 * 2**20
MAX_PUBLIC_BODY_BYTES = 2**18
MAX_BATCH = 1000
MAX_PUBLIC_BATCH = 100
MAX_ID_LENGTH = 500
MAX_IDS = 5000
