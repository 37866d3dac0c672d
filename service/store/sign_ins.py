"""Browsers that are signed in. Only the hash of each one's cookie is stored."""

from sqlalchemy.orm import Mapped, mapped_column

from service.store.columns import Packed, Table, owner
from service.store.tokens import Scope


class SignIn(Table):
    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int | None] = owner("tokens")  # so revoking a token signs its browsers out
    login: Mapped[str] = mapped_column(default="")  # on GitHub, where there is no token
    # What GitHub lets that login do, by repository, and until when that is believed.
    granted: Mapped[dict[int, Scope]] = mapped_column(Packed(dict[int, Scope]), default={})
    granted_until: Mapped[float] = mapped_column(default=0)
    expires_at: Mapped[float]
