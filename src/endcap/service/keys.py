"""Who may call the service."""

import hmac
import os

from endcap.engine.folder import Folder

SECRET_VARIABLE = "ENDCAP_SECRET_KEY"


class Keys:
    def __init__(self, folder: Folder) -> None:
        given = os.environ.get(SECRET_VARIABLE, "").strip()
        self.secret_file = None if given else folder.key_file("secret")
        self._secret = (given or folder.key("secret")).encode()

    def is_secret(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(), self._secret)
