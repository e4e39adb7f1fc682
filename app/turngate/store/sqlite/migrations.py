"""The file's format. Entry `n` takes format `n` to `n + 1`; a released entry never changes."""

from typing import Any

import msgspec

from turngate.store.base import DamagedError
from turngate.store.sqlite.keys import Cipher

APPLICATION_ID = int.from_bytes(b"Tgat")


class _Config(msgspec.Struct):
    agent: str | None = None


def agent_in_config(*arguments: Any) -> str | None:
    """An SQL function for format 2, since records are encrypted. A damaged one must not stop the others."""
    key, sealed = arguments
    try:
        return msgspec.json.decode(Cipher(key).open(sealed), type=_Config).agent
    except (DamagedError, TypeError, ValueError):
        return None


MIGRATIONS = (
    """
    CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE revocations (owner TEXT PRIMARY KEY, generation INTEGER NOT NULL) WITHOUT ROWID;

    CREATE TABLE keys (slot INTEGER PRIMARY KEY, key BLOB NOT NULL);
    CREATE TABLE free_slots (slot INTEGER PRIMARY KEY);

    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        owner TEXT,
        updated_at REAL NOT NULL,
        open INTEGER NOT NULL,
        size INTEGER NOT NULL,
        live_tokens INTEGER NOT NULL,
        tags TEXT NOT NULL,
        ephemeral INTEGER NOT NULL,
        create_key TEXT,
        slot INTEGER NOT NULL
    );
    CREATE INDEX sessions_by_time ON sessions (updated_at, id);
    CREATE INDEX sessions_by_owner ON sessions (owner, updated_at, id) WHERE owner IS NOT NULL;
    CREATE UNIQUE INDEX sessions_by_key ON sessions (create_key) WHERE create_key IS NOT NULL;
    CREATE INDEX sessions_open ON sessions (id) WHERE open;
    CREATE INDEX sessions_ephemeral ON sessions (id) WHERE ephemeral;
    CREATE TABLE erasing (session INTEGER PRIMARY KEY);

    CREATE TABLE tags (
        session_id TEXT NOT NULL, tag TEXT NOT NULL, updated_at REAL NOT NULL, PRIMARY KEY (session_id, tag)
    ) WITHOUT ROWID;
    CREATE INDEX tags_by_time ON tags (tag, updated_at, session_id);

    CREATE TABLE journal_keys (slot INTEGER PRIMARY KEY);
    CREATE TABLE journal (id INTEGER PRIMARY KEY, slot INTEGER NOT NULL, entries BLOB NOT NULL);
    CREATE TABLE log (
        session INTEGER NOT NULL, first_seq INTEGER NOT NULL, last_seq INTEGER NOT NULL, frames BLOB NOT NULL
    );
    CREATE UNIQUE INDEX log_by_seq ON log (session, last_seq);
    CREATE TABLE records (session INTEGER NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL);
    CREATE UNIQUE INDEX records_by_key ON records (session, key);

    CREATE TABLE ledger (
        position INTEGER PRIMARY KEY,
        owner TEXT,
        session_id TEXT NOT NULL,
        turn_id TEXT NOT NULL UNIQUE,
        model TEXT NOT NULL,
        at REAL NOT NULL,
        prompt_tokens INTEGER NOT NULL,
        completion_tokens INTEGER NOT NULL,
        total_tokens INTEGER NOT NULL,
        cached_tokens INTEGER NOT NULL,
        estimated INTEGER NOT NULL
    );
    CREATE INDEX ledger_by_owner ON ledger (owner, position) WHERE owner IS NOT NULL;
    CREATE INDEX ledger_by_time ON ledger (owner, at, total_tokens) WHERE owner IS NOT NULL;
    CREATE TABLE hourly_tokens (
        owner TEXT NOT NULL, hour INTEGER NOT NULL, tokens INTEGER NOT NULL, PRIMARY KEY (owner, hour)
    ) WITHOUT ROWID;
    CREATE TRIGGER ledger_added AFTER INSERT ON ledger WHEN new.owner IS NOT NULL BEGIN
        INSERT INTO hourly_tokens VALUES (new.owner, CAST(new.at / 3600 AS INTEGER), new.total_tokens)
        ON CONFLICT (owner, hour) DO UPDATE SET tokens = tokens + excluded.tokens;
    END;

    CREATE TABLE holdings (
        owner TEXT PRIMARY KEY,
        sessions INTEGER NOT NULL,
        open INTEGER NOT NULL,
        size INTEGER NOT NULL,
        live_tokens INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TRIGGER session_added AFTER INSERT ON sessions BEGIN
        INSERT INTO tags SELECT DISTINCT new.id, value, new.updated_at FROM json_each(new.tags);
        INSERT INTO holdings SELECT new.owner, 1, new.open, new.size, new.live_tokens
        WHERE new.owner IS NOT NULL
        ON CONFLICT (owner) DO UPDATE SET sessions = sessions + 1, open = open + new.open,
            size = size + new.size, live_tokens = live_tokens + new.live_tokens;
    END;
    CREATE TRIGGER session_changed AFTER UPDATE ON sessions WHEN new.owner IS NOT NULL BEGIN
        UPDATE holdings SET open = open + new.open - old.open, size = size + new.size - old.size,
            live_tokens = live_tokens + new.live_tokens - old.live_tokens
        WHERE owner = new.owner;
    END;
    CREATE TRIGGER session_retagged AFTER UPDATE ON sessions
    WHEN new.tags <> old.tags OR (new.tags <> '[]' AND new.updated_at <> old.updated_at) BEGIN
        DELETE FROM tags WHERE session_id = old.id;
        INSERT INTO tags SELECT DISTINCT new.id, value, new.updated_at FROM json_each(new.tags);
    END;
    CREATE TRIGGER session_removed AFTER DELETE ON sessions BEGIN
        DELETE FROM tags WHERE session_id = old.id;
        UPDATE holdings SET sessions = sessions - 1, open = open - old.open, size = size - old.size,
            live_tokens = live_tokens - old.live_tokens
        WHERE owner = old.owner;
        DELETE FROM holdings WHERE owner = old.owner AND sessions = 0;
        INSERT INTO erasing VALUES (old.number);
    END;
    """,
    """
    ALTER TABLE revocations ADD COLUMN at REAL NOT NULL DEFAULT 0;
    ALTER TABLE revocations ADD COLUMN erasing INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX revocations_erasing ON revocations (owner) WHERE erasing = 1;
    ALTER TABLE sessions ADD COLUMN power_cuts INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sessions ADD COLUMN restores INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sessions ADD COLUMN agent TEXT;
    UPDATE sessions SET agent = (
        SELECT agent_in_config(keys.key, value) FROM records, keys
        WHERE session = sessions.number AND records.key = 'config' AND keys.slot = sessions.slot
    );
    CREATE INDEX sessions_by_agent ON sessions (agent, updated_at, id) WHERE agent IS NOT NULL;
    ALTER TABLE sessions ADD COLUMN due_at REAL;
    CREATE INDEX sessions_due ON sessions (due_at, id) WHERE due_at IS NOT NULL;
    CREATE INDEX sessions_idle ON sessions (updated_at) WHERE NOT open AND due_at IS NULL;
    INSERT INTO settings VALUES ('restored_at', CAST('0' AS BLOB));

    -- A turn has a row for each model that it used. SQLite changes a constraint only by copying the table.
    CREATE TABLE new_ledger (
        position INTEGER PRIMARY KEY,
        owner TEXT,
        session_id TEXT NOT NULL,
        turn_id TEXT NOT NULL,
        model TEXT NOT NULL,
        at REAL NOT NULL,
        prompt_tokens INTEGER NOT NULL,
        completion_tokens INTEGER NOT NULL,
        total_tokens INTEGER NOT NULL,
        cached_tokens INTEGER NOT NULL,
        estimated INTEGER NOT NULL,
        reasoning_tokens INTEGER NOT NULL DEFAULT 0,
        cache_write_tokens INTEGER NOT NULL DEFAULT 0,
        attributes TEXT NOT NULL DEFAULT '{}',
        cost REAL,
        UNIQUE (turn_id, model)
    );
    INSERT INTO new_ledger SELECT *, 0, 0, '{}', NULL FROM ledger;
    DROP TABLE ledger;
    ALTER TABLE new_ledger RENAME TO ledger;
    CREATE INDEX ledger_by_owner ON ledger (owner, position) WHERE owner IS NOT NULL;
    CREATE INDEX ledger_by_time ON ledger (owner, at, total_tokens) WHERE owner IS NOT NULL;
    CREATE TRIGGER ledger_added AFTER INSERT ON ledger WHEN new.owner IS NOT NULL BEGIN
        INSERT INTO hourly_tokens VALUES (new.owner, CAST(new.at / 3600 AS INTEGER), new.total_tokens)
        ON CONFLICT (owner, hour) DO UPDATE SET tokens = tokens + excluded.tokens;
    END;

    CREATE INDEX ledger_by_moment ON ledger (at);
    -- A turn counts for each of its models, and once in other dimensions. A request for a title is no turn.
    CREATE VIEW usage_facts AS
    SELECT position, at, CAST(at AS INTEGER) AS start,
        CASE WHEN part.id IS NULL THEN kind ELSE 'attributes.' || part.key END AS dimension,
        CASE kind WHEN 'all' THEN '' WHEN 'owner' THEN owner WHEN 'model' THEN model ELSE part.value END
            AS key,
        1 AS entries,
        substr(turn_id, 1, 6) <> 'title_' AND (kind = 'model' OR NOT EXISTS (
            SELECT 1 FROM ledger o WHERE o.turn_id = l.turn_id AND o.position + 0 < l.position
        )) AS turns,
        prompt_tokens, completion_tokens, total_tokens, cached_tokens, reasoning_tokens, cache_write_tokens,
        cost IS NOT NULL AS priced, coalesce(cost, 0) AS cost
    FROM ledger l
    CROSS JOIN (SELECT value AS kind FROM json_each('["all", "owner", "model", "attributes"]'))
    LEFT JOIN json_each(iif(kind = 'attributes', attributes, '{}')) AS part
    WHERE CASE kind WHEN 'owner' THEN owner NOTNULL WHEN 'attributes' THEN part.id NOTNULL ELSE 1 END;
    CREATE TABLE usage_sums (
        dimension TEXT, span INTEGER, start INTEGER, key TEXT, entries INTEGER, turns INTEGER,
        prompt_tokens INTEGER, completion_tokens INTEGER, total_tokens INTEGER, cached_tokens INTEGER,
        reasoning_tokens INTEGER, cache_write_tokens INTEGER, priced INTEGER, cost REAL,
        PRIMARY KEY (dimension, span, start, key)
    ) WITHOUT ROWID;
    CREATE INDEX usage_sums_empty ON usage_sums (entries) WHERE entries = 0;
    -- A procedure: a row that is inserted here adds a ledger entry to the sums, or takes it away.
    CREATE VIEW sum_usage (position, sign) AS SELECT 0, 0;
    CREATE TRIGGER usage_summed INSTEAD OF INSERT ON sum_usage BEGIN
        INSERT INTO usage_sums
        SELECT dimension, span, start / span * span, key, new.sign, new.sign * turns,
            new.sign * prompt_tokens, new.sign * completion_tokens, new.sign * total_tokens,
            new.sign * cached_tokens, new.sign * reasoning_tokens, new.sign * cache_write_tokens,
            new.sign * priced, new.sign * cost
        FROM usage_facts CROSS JOIN (SELECT value AS span FROM json_each('[3600, 86400, 2764800]'))
        WHERE position = new.position
        ON CONFLICT DO UPDATE SET entries = entries + excluded.entries, turns = turns + excluded.turns,
            prompt_tokens = prompt_tokens + excluded.prompt_tokens,
            completion_tokens = completion_tokens + excluded.completion_tokens,
            total_tokens = total_tokens + excluded.total_tokens,
            cached_tokens = cached_tokens + excluded.cached_tokens,
            reasoning_tokens = reasoning_tokens + excluded.reasoning_tokens,
            cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens,
            priced = priced + excluded.priced, cost = cost + excluded.cost;
    END;
    INSERT INTO sum_usage SELECT position, 1 FROM ledger;
    CREATE TRIGGER ledger_summed AFTER INSERT ON ledger BEGIN
        INSERT INTO sum_usage VALUES (new.position, 1);
    END;
    CREATE TRIGGER ledger_changing BEFORE UPDATE ON ledger BEGIN
        INSERT INTO sum_usage VALUES (old.position, -1);
    END;
    CREATE TRIGGER ledger_changed AFTER UPDATE ON ledger BEGIN
        INSERT INTO sum_usage VALUES (new.position, 1);
        DELETE FROM usage_sums WHERE entries = 0;
    END;

    CREATE TABLE search_sessions (
        session_id TEXT PRIMARY KEY, changed_at REAL, last_message TEXT
    ) WITHOUT ROWID;
    CREATE INDEX search_sessions_changed ON search_sessions (changed_at) WHERE changed_at IS NOT NULL;
    INSERT INTO search_sessions SELECT id, updated_at, NULL FROM sessions WHERE NOT ephemeral;
    CREATE TRIGGER search_session_added AFTER INSERT ON sessions WHEN NOT new.ephemeral BEGIN
        INSERT INTO search_sessions VALUES (new.id, new.updated_at, NULL);
    END;
    CREATE TRIGGER search_session_changed AFTER UPDATE ON sessions WHEN new.updated_at <> old.updated_at BEGIN
        UPDATE search_sessions SET changed_at = new.updated_at WHERE session_id = new.id;
    END;
    CREATE TRIGGER search_session_removed AFTER DELETE ON sessions BEGIN
        DELETE FROM search_sessions WHERE session_id = old.id;
    END;
    -- Above its lowest 24 bits, `id` is the session's number.
    CREATE TABLE search_terms (id INTEGER PRIMARY KEY, title INTEGER NOT NULL, terms TEXT NOT NULL);
    CREATE VIRTUAL TABLE search_index USING fts5 (
        terms, content = search_terms, content_rowid = id, tokenize = ascii, detail = none, columnsize = 0
    );
    INSERT INTO search_index (search_index, rank) VALUES ('secure-delete', 1);
    CREATE TRIGGER search_terms_added AFTER INSERT ON search_terms BEGIN
        INSERT INTO search_index (rowid, terms) VALUES (new.id, new.terms);
    END;
    CREATE TRIGGER search_terms_removed AFTER DELETE ON search_terms BEGIN
        INSERT INTO search_index (search_index, rowid, terms) VALUES ('delete', old.id, old.terms);
    END;

    CREATE TABLE webhooks (
        id TEXT PRIMARY KEY, receiver TEXT NOT NULL, owner TEXT, body TEXT NOT NULL, at REAL NOT NULL,
        due_at REAL NOT NULL, attempts INTEGER NOT NULL
    );
    CREATE INDEX webhooks_due ON webhooks (receiver, due_at);
    CREATE INDEX webhooks_by_age ON webhooks (receiver, at);
    CREATE INDEX webhooks_by_owner ON webhooks (owner) WHERE owner IS NOT NULL;
    -- Counting a long queue would hold up the event loop.
    CREATE TABLE webhook_counts (receiver TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TRIGGER webhook_added AFTER INSERT ON webhooks BEGIN
        INSERT INTO webhook_counts VALUES (new.receiver, 1) ON CONFLICT DO UPDATE SET size = size + 1;
    END;
    CREATE TRIGGER webhook_removed AFTER DELETE ON webhooks BEGIN
        UPDATE webhook_counts SET size = size - 1 WHERE receiver = old.receiver;
    END;

    CREATE TABLE session_files (
        session INTEGER NOT NULL, file TEXT NOT NULL, slot INTEGER NOT NULL, PRIMARY KEY (session, file)
    ) WITHOUT ROWID;
    CREATE INDEX session_files_by_file ON session_files (file);
    CREATE TABLE file_chunks (file TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL);
    CREATE UNIQUE INDEX file_chunks_by_name ON file_chunks (file, name);
    CREATE TABLE erasing_files (file TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TRIGGER session_files_removed AFTER DELETE ON sessions BEGIN
        DELETE FROM session_files WHERE session = old.number;
    END;
    CREATE TRIGGER file_removed AFTER DELETE ON session_files
    WHEN NOT EXISTS (SELECT 1 FROM session_files WHERE file = old.file) BEGIN
        UPDATE keys SET key = x'00000000000000000000000000000000' WHERE slot = old.slot;
        INSERT INTO free_slots VALUES (old.slot);
        INSERT INTO erasing_files VALUES (old.file);
    END;

    -- A value of 12 bytes in `log` or `records` refers to pieces. See `large_values.py`.
    CREATE TABLE value_pieces (reference BLOB NOT NULL, start INTEGER NOT NULL, piece BLOB NOT NULL);
    CREATE UNIQUE INDEX value_pieces_in_order ON value_pieces (reference, start);
    CREATE TABLE loose_values (reference BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TRIGGER large_frame_removed AFTER DELETE ON log WHEN length(old.frames) = 12 BEGIN
        INSERT INTO loose_values VALUES (old.frames) ON CONFLICT DO NOTHING;
    END;
    CREATE TRIGGER large_record_removed AFTER DELETE ON records WHEN length(old.value) = 12 BEGIN
        INSERT INTO loose_values VALUES (old.value) ON CONFLICT DO NOTHING;
    END;
    CREATE TRIGGER large_record_replaced AFTER UPDATE ON records WHEN length(old.value) = 12 BEGIN
        INSERT INTO loose_values VALUES (old.value) ON CONFLICT DO NOTHING;
    END;
    """,
)
