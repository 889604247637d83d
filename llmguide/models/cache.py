"""Replies kept in an SQLite file that several processes share."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from llmguide.caches import user_cache
from llmguide.core import Completion, InputError, LanguageModel
from llmguide.models.local import LocalModel
from llmguide.models.records import ModelLayer, Reply, Request, ask, decode, digest, encode
from llmguide.models.scope import note_use
from llmguide.models.server import ServerModel

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"LLMG")
_LOCK_SECONDS = 60
_OTHERWISE = "set LLMGUIDE_CACHE to another folder, or pass cache=False (--no-cache)"


def cache_file() -> Path:
    if not (folder := os.environ.get("LLMGUIDE_CACHE")):
        return user_cache("replies.sqlite")
    return Path(os.path.expanduser(folder)).absolute() / "replies.sqlite"


class ReplyCache:
    """Holds no connection between operations, so it survives pickling and forks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open():
            # Found now, not after a call has been paid for.
            if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
                raise PermissionError("it is read-only")

    def get(self, identity: str, request: Request) -> Reply | None:
        with self._open() as db:
            key = digest([identity, request])
            row = db.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        try:
            return None if row is None else decode(request, json.loads(row[0]), "cache")
        except (TypeError, ValueError):
            raise self._corrupt("a stored reply cannot be read") from None

    def put(self, identity: str, request: Request, reply: Reply) -> None:
        with self._open() as db:
            row = (digest([identity, request]), json.dumps(encode(reply)))
            db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", row)

    def last_said(self, identity: str, topic: str, said: str | None) -> tuple[str, str | None]:
        """Keeps what a server has `said` of its model. None means that it has said nothing new.

        Returns:
            The identity of the replies of the model that it last named, and that name. The first
            one that it ever named has the plain `identity`, as do replies that bear no name.
        """
        key = digest([identity, topic])
        with self._open() as db:
            row = db.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
            try:
                first, last = json.loads(row[0]) if row else (said, None)
            except (TypeError, ValueError):
                raise self._corrupt("a stored reply cannot be read") from None
            if said is not None and said != last:
                last = said
                row = (key, json.dumps([first, last]))
                db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", row)
        return identity if last == first else digest([identity, topic, last]), last

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self.path, timeout=_LOCK_SECONDS, isolation_level=None)
            with closing(connection) as db:
                db.execute("BEGIN IMMEDIATE")
                self._check_format(db)
                yield db
                db.execute("COMMIT")
        except (OSError, sqlite3.DatabaseError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
            damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
            if isinstance(error, sqlite3.DatabaseError) and code in damage:
                raise self._corrupt(str(error)) from None
            raise InputError(
                f"The cache {self.path} cannot be written ({error}). "
                f"Make it writable, {_OTHERWISE}."
            ) from None

    def _check_format(self, db: sqlite3.Connection) -> None:
        (owner,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        (tables,) = db.execute("SELECT count(*) FROM sqlite_master").fetchone()
        if not (owner or version or tables):
            if self.path.stat().st_size == 1:  # SQLite takes a one-byte file for an empty one.
                raise self._corrupt("file is not a database")
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {VERSION}")
            db.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
        elif owner != _APPLICATION_ID:
            raise self._corrupt("it is another program's database")
        elif version != VERSION:
            raise InputError(
                f"The cache {self.path} has format version {version}, and this llmguide reads "
                f"version {VERSION}. Upgrade llmguide, {_OTHERWISE}."
            )

    def _corrupt(self, reason: str) -> InputError:
        return InputError(
            f"The cache {self.path} is corrupt ({reason}). Move or delete that file, {_OTHERWISE}."
        )


class CachedModel(ModelLayer):
    """Asks `model` only what the cache does not hold for its `backend`."""

    def __init__(
        self, model: LanguageModel, backend: LocalModel | ServerModel, cache: ReplyCache
    ) -> None:
        self.name, self.can_score = model.name, model.can_score
        self._model, self._backend, self._cache = model, backend, cache

    def answer(self, request: Request) -> Reply:
        if isinstance(self._backend, ServerModel):
            return self._from_server(self._backend, request)
        identity = self._backend.identity
        reply = self._cache.get(identity, request)
        if reply is None:
            self._cache.put(identity, request, reply := ask(self._model, request))
        return reply

    def _from_server(self, server: ServerModel, request: Request) -> Reply:
        """A server names its model in its list of models and in each reply. Both must match."""
        cache = self._cache
        listed, in_list = cache.last_said(server.identity, "list", server.listed_as())
        author, name = cache.last_said(listed, "reply", None)
        if reply := cache.get(author + server.variant, request):
            note_use(server.name, served=name)
            return reply
        if in_list is None:  # A list that comes later may be another model's.
            cache.last_said(server.identity, "list", "")
        try:
            reply = ask(self._model, request)
        finally:
            author, _ = cache.last_said(listed, "reply", server.take_author())
        # A server's own limits can cut a reply off, and they can be raised under the same URL.
        if not (isinstance(reply, Completion) and reply.cut_off):
            cache.put(author + server.variant, request, reply)
        return reply
