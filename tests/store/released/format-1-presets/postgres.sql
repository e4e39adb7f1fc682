--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: turngate; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA turngate;


--
-- Name: count_sockets(text, bigint, bigint, bigint); Type: FUNCTION; Schema: turngate; Owner: -
--

CREATE FUNCTION turngate.count_sockets(who text, here bigint, wanted bigint, most bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$ BEGIN
        PERFORM pg_advisory_xact_lock(hashtextextended('turngate sockets ' || who, 0));
        IF wanted + (
            SELECT coalesce(sum(count), 0) FROM turngate.sockets JOIN turngate.live_nodes ON id = node
            WHERE owner = who AND node <> here
        ) > most THEN
            RETURN false;
        END IF;
        INSERT INTO turngate.sockets VALUES (who, here, wanted)
        ON CONFLICT (owner, node) DO UPDATE SET count = wanted;
        RETURN true;
    END $$;


--
-- Name: follow_sessions(); Type: FUNCTION; Schema: turngate; Owner: -
--

CREATE FUNCTION turngate.follow_sessions() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    DECLARE
        added turngate.sessions[];
        removed turngate.sessions[];
    BEGIN
        IF TG_OP <> 'DELETE' THEN added = ARRAY(SELECT new_rows::turngate.sessions FROM new_rows); END IF;
        IF TG_OP <> 'INSERT' THEN removed = ARRAY(SELECT old_rows::turngate.sessions FROM old_rows); END IF;
        IF cardinality(added) = 0 OR cardinality(removed) = 0 THEN RETURN NULL; END IF;
        DELETE FROM turngate.tags WHERE session_id = ANY (ARRAY(SELECT id FROM unnest(removed)));
        INSERT INTO turngate.tags
        SELECT DISTINCT id, json_array_elements_text(tags::json), updated_at FROM unnest(added);
        IF TG_OP = 'DELETE' THEN INSERT INTO turngate.erasing SELECT number FROM old_rows; END IF;
        PERFORM turngate.sum_holdings(added, removed);
        RETURN NULL;
    END $$;


--
-- Name: next_position(); Type: FUNCTION; Schema: turngate; Owner: -
--

CREATE FUNCTION turngate.next_position() RETURNS bigint
    LANGUAGE plpgsql
    AS $$ BEGIN
        PERFORM pg_advisory_xact_lock(hashtextextended('turngate ledger', 0));
        RETURN nextval('turngate.ledger_positions');
    END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: sessions; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.sessions (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    updated_at double precision NOT NULL,
    open boolean NOT NULL,
    size bigint NOT NULL,
    live_tokens bigint NOT NULL,
    tags text NOT NULL,
    ephemeral boolean NOT NULL,
    create_key text COLLATE pg_catalog."C",
    node bigint,
    epoch bigint DEFAULT 0 NOT NULL
);


--
-- Name: sum_holdings(turngate.sessions[], turngate.sessions[]); Type: FUNCTION; Schema: turngate; Owner: -
--

CREATE FUNCTION turngate.sum_holdings(added turngate.sessions[], removed turngate.sessions[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
    BEGIN
        INSERT INTO turngate.holdings AS h
        SELECT owner, sum(sign), sum(sign * open::int), sum(sign * size), sum(sign * live_tokens)
        FROM (SELECT 1 AS sign, * FROM unnest(added) UNION ALL SELECT -1, * FROM unnest(removed)) AS change
        WHERE owner IS NOT NULL GROUP BY owner ORDER BY owner
        ON CONFLICT (owner) DO UPDATE SET sessions = h.sessions + excluded.sessions,
            open = h.open + excluded.open, size = h.size + excluded.size,
            live_tokens = h.live_tokens + excluded.live_tokens;
    END $$;


--
-- Name: sum_tokens(); Type: FUNCTION; Schema: turngate; Owner: -
--

CREATE FUNCTION turngate.sum_tokens() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN
        INSERT INTO turngate.hourly_tokens AS h
        SELECT owner, floor(at / 3600), sum(total_tokens) FROM added WHERE owner IS NOT NULL GROUP BY 1, 2
        ON CONFLICT (owner, hour) DO UPDATE SET tokens = h.tokens + excluded.tokens;
        RETURN NULL;
    END $$;


--
-- Name: erasing; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.erasing (
    session bigint NOT NULL
);


--
-- Name: erasures; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.erasures (
    "position" bigint DEFAULT turngate.next_position() NOT NULL,
    runtime text NOT NULL,
    resume text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: formats; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.formats (
    version integer NOT NULL
);


--
-- Name: holdings; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.holdings (
    owner text NOT NULL COLLATE pg_catalog."C",
    sessions bigint NOT NULL,
    open bigint NOT NULL,
    size bigint NOT NULL,
    live_tokens bigint NOT NULL
);


--
-- Name: hourly_tokens; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.hourly_tokens (
    owner text NOT NULL COLLATE pg_catalog."C",
    hour bigint NOT NULL,
    tokens bigint NOT NULL
);


--
-- Name: nodes; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.nodes (
    id bigint NOT NULL,
    url text NOT NULL,
    process text NOT NULL,
    lease interval NOT NULL,
    renewed_at timestamp with time zone NOT NULL
);


--
-- Name: lapsed_nodes; Type: VIEW; Schema: turngate; Owner: -
--

CREATE VIEW turngate.lapsed_nodes AS
 SELECT nodes.id,
    nodes.url,
    nodes.process,
    nodes.lease,
    nodes.renewed_at
   FROM turngate.nodes
  WHERE ((GREATEST(nodes.renewed_at, pg_postmaster_start_time()) + nodes.lease) <= now());


--
-- Name: ledger; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.ledger (
    "position" bigint DEFAULT turngate.next_position() NOT NULL,
    owner text COLLATE pg_catalog."C",
    session_id text NOT NULL,
    turn_id text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL,
    at double precision NOT NULL,
    prompt_tokens bigint NOT NULL,
    completion_tokens bigint NOT NULL,
    total_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    estimated boolean NOT NULL
);


--
-- Name: ledger_positions; Type: SEQUENCE; Schema: turngate; Owner: -
--

CREATE SEQUENCE turngate.ledger_positions
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: ledger_positions; Type: SEQUENCE OWNED BY; Schema: turngate; Owner: -
--

ALTER SEQUENCE turngate.ledger_positions OWNED BY turngate.ledger."position";


--
-- Name: live_nodes; Type: VIEW; Schema: turngate; Owner: -
--

CREATE VIEW turngate.live_nodes AS
 SELECT nodes.id,
    nodes.url,
    nodes.process,
    nodes.lease,
    nodes.renewed_at
   FROM turngate.nodes
  WHERE ((GREATEST(nodes.renewed_at, pg_postmaster_start_time()) + nodes.lease) > now());


--
-- Name: log; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.log (
    session bigint NOT NULL,
    first_seq bigint NOT NULL,
    last_seq bigint NOT NULL,
    frames bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');


--
-- Name: meters; Type: TABLE; Schema: turngate; Owner: -
--

CREATE UNLOGGED TABLE turngate.meters (
    meter text NOT NULL,
    owner text NOT NULL COLLATE pg_catalog."C",
    full_at double precision NOT NULL
);


--
-- Name: owner_locks; Type: TABLE; Schema: turngate; Owner: -
--

CREATE UNLOGGED TABLE turngate.owner_locks (
    owner text NOT NULL COLLATE pg_catalog."C",
    node bigint NOT NULL,
    token bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: records; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.records (
    session bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL
);


--
-- Name: revocations; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.revocations (
    owner text NOT NULL COLLATE pg_catalog."C",
    generation bigint NOT NULL
);


--
-- Name: sessions_number_seq; Type: SEQUENCE; Schema: turngate; Owner: -
--

ALTER TABLE turngate.sessions ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME turngate.sessions_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: settings; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.settings (
    name text NOT NULL,
    value bytea NOT NULL
);


--
-- Name: sockets; Type: TABLE; Schema: turngate; Owner: -
--

CREATE UNLOGGED TABLE turngate.sockets (
    owner text NOT NULL COLLATE pg_catalog."C",
    node bigint NOT NULL,
    count bigint NOT NULL
);


--
-- Name: tags; Type: TABLE; Schema: turngate; Owner: -
--

CREATE TABLE turngate.tags (
    session_id text NOT NULL COLLATE pg_catalog."C",
    tag text NOT NULL COLLATE pg_catalog."C",
    updated_at double precision NOT NULL
);


--
-- Data for Name: erasing; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.erasing (session) FROM stdin;
\.


--
-- Data for Name: erasures; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.erasures ("position", runtime, resume, at) FROM stdin;
\.


--
-- Data for Name: formats; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.formats (version) FROM stdin;
1
\.


--
-- Data for Name: holdings; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.holdings (owner, sessions, open, size, live_tokens) FROM stdin;
ann "{a}" \\	1	0	3472	0
bob	1	0	320	0
\.


--
-- Data for Name: hourly_tokens; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.hourly_tokens (owner, hour, tokens) FROM stdin;
ann "{a}" \\	499607	15
\.


--
-- Data for Name: ledger; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.ledger ("position", owner, session_id, turn_id, model, at, prompt_tokens, completion_tokens, total_tokens, cached_tokens, estimated) FROM stdin;
1	ann "{a}" \\	ses_3729406e99ce34d5816c16e0fe301a3c	turn_8bb379d9cb8ea5123901c37f6ce79497	main/scripted	1798588107.690536	10	5	15	0	f
\.


--
-- Data for Name: log; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.log (session, first_seq, last_seq, frames) FROM stdin;
1	1	1	\\x7b226a736f6e727063223a22322e30222c226d6574686f64223a227475726e2f6163636570746564222c22706172616d73223a7b2273657373696f6e4964223a227365735f3337323934303665393963653334643538313663313665306665333031613363222c22736571223a312c226174223a22323032362d31322d32395432333a34383a32372e3636315a222c227475726e4964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c22696e707574223a2248656c6c6f227d7d
1	2	8	\\x7b226a736f6e727063223a22322e30222c226d6574686f64223a227475726e2f73746172746564222c22706172616d73223a7b2273657373696f6e4964223a227365735f3337323934303665393963653334643538313663313665306665333031613363222c22736571223a322c226174223a22323032362d31322d32395432333a34383a32372e3636355a222c227475726e4964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937227d7d0a7b226a736f6e727063223a22322e30222c226d6574686f64223a226974656d2f73746570222c22706172616d73223a7b2273657373696f6e4964223a227365735f3337323934303665393963653334643538313663313665306665333031613363222c22736571223a332c226174223a22323032362d31322d32395432333a34383a32372e3637345a222c227475726e4964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c226576656e74223a7b2274797065223a2273746570222c22696e646578223a312c226d6178223a307d7d7d0a7b226a736f6e727063223a22322e30222c226d6574686f64223a226974656d2f726571756573745f70726f76656e616e6365222c22706172616d73223a7b2273657373696f6e4964223a227365735f3337323934303665393963653334643538313663313665306665333031613363222c22736571223a342c226174223a22323032362d31322d32395432333a34383a32372e3637345a222c227475726e4964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c226576656e74223a7b2274797065223a22726571756573745f70726f76656e616e6365222c2273657373696f6e5f6964223a2238653962356534392d313465332d346232612d626361642d336635376337656139353231222c2270726f7669646572223a226d61696e222c226d6f64656c223a227363726970746564222c22726571756573745f736861323536223a2263326162373230636666646532373731343434623733623362383937626464363136336239623337656432623635386132373734633235353565633139653834222c22626f64795f6279746573223a3334392c22746f6f6c735f736861323536223a2231653033633639376632666233666336383764643230313066636462366137386562323431623333633830633262623764363037646161613330353937313865227d7d7d0a7b226a736f6e727063223a22322e30222c226d6574686f64223a226974656d2f746f6b656e222c22706172616d73223a7b2273657373696f6e4964223a227365735f3337323934303665393963653334643538313663313665306665333031613363222c227475726e4964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c22736571223a352c226576656e74223a7b2274797065223a22746f6b656e222c2274657874223a224869227d7d7d0a7b226a736f6e727063223a22322e30222c226d6574686f64223a226974656d2f7475726e5f7573616765222c22706172616d73223a7b2273657373696f6e4964223a227365735f3337323934303665393963653334643538313663313665306665333031613363222c22736571223a362c226174223a22323032362d31322d32395432333a34383a32372e3639305a222c227475726e4964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c226576656e74223a7b2274797065223a227475726e5f7573616765222c227573616765223a7b2270726f6d70745f746f6b656e73223a31302c22636f6d706c6574696f6e5f746f6b656e73223a352c22746f74616c5f746f6b656e73223a31352c226361636865645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e73223a6e756c6c7d7d7d7d0a7b226a736f6e727063223a22322e30222c226d6574686f64223a226974656d2f646f6e65222c22706172616d73223a7b2273657373696f6e4964223a227365735f3337323934303665393963653334643538313663313665306665333031613363222c227475726e4964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c22736571223a372c226576656e74223a7b2274797065223a22646f6e65222c2273746f705f726561736f6e223a2273746f70222c227573616765223a7b2270726f6d70745f746f6b656e73223a31302c22636f6d706c6574696f6e5f746f6b656e73223a352c22746f74616c5f746f6b656e73223a31352c226361636865645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e73223a6e756c6c7d7d7d7d0a7b226a736f6e727063223a22322e30222c226d6574686f64223a227475726e2f636f6d706c65746564222c22706172616d73223a7b2273657373696f6e4964223a227365735f3337323934303665393963653334643538313663313665306665333031613363222c22736571223a382c226174223a22323032362d31322d32395432333a34383a32372e3639305a222c227475726e4964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c2273746f70526561736f6e223a22636f6d706c65746564222c226572726f72223a6e756c6c2c22726574727961626c65223a66616c73652c227573616765223a7b2270726f6d7074546f6b656e73223a31302c22636f6d706c6574696f6e546f6b656e73223a352c22746f74616c546f6b656e73223a31352c22636163686564546f6b656e73223a307d7d7d
\.


--
-- Data for Name: meters; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.meters (meter, owner, full_at) FROM stdin;
\.


--
-- Data for Name: nodes; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.nodes (id, url, process, lease, renewed_at) FROM stdin;
\.


--
-- Data for Name: owner_locks; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.owner_locks (owner, node, token, expires_at) FROM stdin;
\.


--
-- Data for Name: records; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.records (session, key, value) FROM stdin;
1	config	\\x7b2272756e74696d65223a2264656661756c74222c226d6f64656c223a226d61696e2f7363726970746564222c22637265617465645f6174223a313739383538383130372e353832383333382c226f776e6572223a22616e6e205c227b617d5c22205c5c222c226167656e74223a22737570706f7274222c2273797374656d5f70726f6d7074223a224265206b696e642e222c227469746c65223a22706c61696e222c22746f6f6c73223a5b7b226e616d65223a22706179222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b7d7d2c226361706162696c697479223a6e756c6c2c226578656375746f72223a22636c69656e74222c22617070726f76616c223a6e756c6c7d2c7b226e616d65223a226c6f6f6b222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b7d7d2c226361706162696c697479223a6e756c6c2c226578656375746f72223a22636c69656e74222c22617070726f76616c223a6e756c6c7d5d2c226c6f636b65645f746f6f6c73223a5b22706179222c226c6f6f6b225d7d
1	idempotency/ae4ab6365683e23f189c138ca9f196dd4c875046	\\x227475726e5f386262333739643963623865613531323339303163333766366365373934393722
1	history/0000000000000000	\\x7b227475726e5f6964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c226d65737361676573223a5b7b22726f6c65223a2275736572222c22636f6e74656e74223a2248656c6c6f227d5d7d
1	history/0000000000000001	\\x7b227475726e5f6964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c226d65737361676573223a5b7b22726f6c65223a22617373697374616e74222c22636f6e74656e74223a224869227d5d7d
1	turn/turn_8bb379d9cb8ea5123901c37f6ce79497	\\x7b226964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c2261636365707465645f736571223a312c2266697273745f736571223a312c226c6173745f736571223a382c22656e64696e67223a7b2273746f705f726561736f6e223a22636f6d706c65746564227d2c227573616765223a7b2270726f6d7074546f6b656e73223a31302c22636f6d706c6574696f6e546f6b656e73223a352c22746f74616c546f6b656e73223a31352c22636163686564546f6b656e73223a307d7d
1	order/0000000000000001	\\x7b226964223a227475726e5f3862623337396439636238656135313233393031633337663663653739343937222c2261636365707465645f736571223a312c2266697273745f736571223a312c226c6173745f736571223a382c22656e64696e67223a7b2273746f705f726561736f6e223a22636f6d706c65746564227d2c227573616765223a7b2270726f6d7074546f6b656e73223a31302c22636f6d706c6574696f6e546f6b656e73223a352c22746f74616c546f6b656e73223a31352c22636163686564546f6b656e73223a307d7d
1	state	\\x7b22757064617465645f6174223a313739383538383130372e363930353739322c2273697a65223a333437322c227573616765223a7b2270726f6d7074546f6b656e73223a31302c22636f6d706c6574696f6e546f6b656e73223a352c22746f74616c546f6b656e73223a31352c22636163686564546f6b656e73223a307d2c226d656d6f7279223a22686973746f7279222c22686973746f72795f6564697473223a327d
2	config	\\x7b2272756e74696d65223a2264656661756c74222c226d6f64656c223a226d61696e2f7363726970746564222c22637265617465645f6174223a313739383538383130372e373438373834332c226167656e74223a22737570706f7274222c2273797374656d5f70726f6d7074223a224d79206f776e2e222c227469746c65223a22637573746f6d222c226d65746164617461223a7b226e756c223a225c7530303030227d2c22746f6f6c73223a5b7b226e616d65223a22706179222c226465736372697074696f6e223a224d79206f776e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b7d7d2c226361706162696c697479223a6e756c6c2c226578656375746f72223a22636c69656e74222c22617070726f76616c223a6e756c6c7d2c7b226e616d65223a226c6f6f6b222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b7d7d2c226361706162696c697479223a6e756c6c2c226578656375746f72223a22636c69656e74222c22617070726f76616c223a6e756c6c7d5d2c226c6f636b65645f6d65746164617461223a5b226e756c225d2c226c6f636b65645f746f6f6c73223a5b22706179222c226c6f6f6b225d7d
2	state	\\x7b22757064617465645f6174223a313739383538383130372e3735303931342c2273697a65223a3530357d
3	config	\\x7b2272756e74696d65223a2264656661756c74222c226d6f64656c223a226d61696e2f7363726970746564222c22637265617465645f6174223a313739383538383130372e373634353138372c226f776e6572223a22626f62222c226167656e74223a2272657469726564222c2273797374656d5f70726f6d7074223a22426520676f6e652e222c227469746c65223a2272657469726564222c22746f6f6c73223a5b7b226e616d65223a22706179222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b7d7d2c226361706162696c697479223a6e756c6c2c226578656375746f72223a22636c69656e74222c22617070726f76616c223a747275657d5d2c226c6f636b65645f746f6f6c73223a5b22706179225d7d
3	state	\\x7b22757064617465645f6174223a313739383538383130372e373636373531382c2273697a65223a3332307d
4	config	\\x7b2272756e74696d65223a2264656661756c74222c226d6f64656c223a226d61696e2f7363726970746564222c22637265617465645f6174223a313739383538383130372e3737393937382c227469746c65223a2262617265222c226d65746164617461223a7b2261223a312c226167656e74223a22737570706f7274227d2c226c6f636b65645f6d65746164617461223a5b2261222c226167656e74225d7d
4	state	\\x7b22757064617465645f6174223a313739383538383130372e373831353530342c2273697a65223a3136307d
\.


--
-- Data for Name: revocations; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.revocations (owner, generation) FROM stdin;
\.


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.sessions (number, id, owner, updated_at, open, size, live_tokens, tags, ephemeral, create_key, node, epoch) FROM stdin;
1	ses_3729406e99ce34d5816c16e0fe301a3c	ann "{a}" \\	1798588107.6905792	f	3472	0	[]	f	b5a7fd23f39bce41524a972b0cc3f9d1ea2d74a3	\N	1
2	ses_242b3ebf2b5da9dd7618ce58b870a7e0	\N	1798588107.750914	f	505	0	["f8d090cf474afcac1029e180077f118ac36c95b1"]	f	e7741cc08838746bbd128cfd76f9430c9f38448a	\N	1
4	ses_b88a74ed5afc2f28a071f406cb935071	\N	1798588107.7815504	f	160	0	["0e9c3156ac694b081269e7631db910df955a4df2","04ffc0a0b78afc8a724e8b03a984503cf5246228"]	f	9aae6bc594668637ab0b268116ca4f692cbd2947	\N	1
3	ses_b3a72a77362537c5a688e649896f5ee9	bob	1798588107.7667518	f	320	0	[]	f	fcd59f0b8b8073dfba5b0099af15a7741df208b9	\N	1
\.


--
-- Data for Name: settings; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.settings (name, value) FROM stdin;
secret	\\x348c4269f0ed44e7c6d788831186e5f0c5f10b2fac0ee865268f069a7a5e3036
\.


--
-- Data for Name: sockets; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.sockets (owner, node, count) FROM stdin;
\.


--
-- Data for Name: tags; Type: TABLE DATA; Schema: turngate; Owner: -
--

COPY turngate.tags (session_id, tag, updated_at) FROM stdin;
ses_242b3ebf2b5da9dd7618ce58b870a7e0	f8d090cf474afcac1029e180077f118ac36c95b1	1798588107.750914
ses_b88a74ed5afc2f28a071f406cb935071	0e9c3156ac694b081269e7631db910df955a4df2	1798588107.7815504
ses_b88a74ed5afc2f28a071f406cb935071	04ffc0a0b78afc8a724e8b03a984503cf5246228	1798588107.7815504
\.


--
-- Name: ledger_positions; Type: SEQUENCE SET; Schema: turngate; Owner: -
--

SELECT pg_catalog.setval('turngate.ledger_positions', 1, true);


--
-- Name: sessions_number_seq; Type: SEQUENCE SET; Schema: turngate; Owner: -
--

SELECT pg_catalog.setval('turngate.sessions_number_seq', 4, true);


--
-- Name: erasing erasing_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.erasing
    ADD CONSTRAINT erasing_pkey PRIMARY KEY (session);


--
-- Name: erasures erasures_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY ("position");


--
-- Name: formats formats_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.formats
    ADD CONSTRAINT formats_pkey PRIMARY KEY (version);


--
-- Name: holdings holdings_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.holdings
    ADD CONSTRAINT holdings_pkey PRIMARY KEY (owner);


--
-- Name: hourly_tokens hourly_tokens_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.hourly_tokens
    ADD CONSTRAINT hourly_tokens_pkey PRIMARY KEY (owner, hour);


--
-- Name: ledger ledger_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY ("position");


--
-- Name: ledger ledger_turn_id_key; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.ledger
    ADD CONSTRAINT ledger_turn_id_key UNIQUE (turn_id);


--
-- Name: log log_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (session, last_seq);


--
-- Name: meters meters_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.meters
    ADD CONSTRAINT meters_pkey PRIMARY KEY (meter, owner);


--
-- Name: nodes nodes_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);


--
-- Name: owner_locks owner_locks_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.owner_locks
    ADD CONSTRAINT owner_locks_pkey PRIMARY KEY (owner);


--
-- Name: records records_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (session, key);


--
-- Name: revocations revocations_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.revocations
    ADD CONSTRAINT revocations_pkey PRIMARY KEY (owner);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);


--
-- Name: settings settings_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (name);


--
-- Name: sockets sockets_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.sockets
    ADD CONSTRAINT sockets_pkey PRIMARY KEY (owner, node);


--
-- Name: tags tags_pkey; Type: CONSTRAINT; Schema: turngate; Owner: -
--

ALTER TABLE ONLY turngate.tags
    ADD CONSTRAINT tags_pkey PRIMARY KEY (session_id, tag);


--
-- Name: erasures_by_time; Type: INDEX; Schema: turngate; Owner: -
--

CREATE INDEX erasures_by_time ON turngate.erasures USING btree (at);


--
-- Name: ledger_by_owner; Type: INDEX; Schema: turngate; Owner: -
--

CREATE INDEX ledger_by_owner ON turngate.ledger USING btree (owner, "position") WHERE (owner IS NOT NULL);


--
-- Name: ledger_by_time; Type: INDEX; Schema: turngate; Owner: -
--

CREATE INDEX ledger_by_time ON turngate.ledger USING btree (owner, at) INCLUDE (total_tokens) WHERE (owner IS NOT NULL);


--
-- Name: sessions_by_key; Type: INDEX; Schema: turngate; Owner: -
--

CREATE UNIQUE INDEX sessions_by_key ON turngate.sessions USING btree (create_key) WHERE (create_key IS NOT NULL);


--
-- Name: sessions_by_owner; Type: INDEX; Schema: turngate; Owner: -
--

CREATE INDEX sessions_by_owner ON turngate.sessions USING btree (owner, updated_at, id) WHERE (owner IS NOT NULL);


--
-- Name: sessions_by_time; Type: INDEX; Schema: turngate; Owner: -
--

CREATE INDEX sessions_by_time ON turngate.sessions USING btree (updated_at, id);


--
-- Name: sessions_ephemeral; Type: INDEX; Schema: turngate; Owner: -
--

CREATE INDEX sessions_ephemeral ON turngate.sessions USING btree (node) WHERE ephemeral;


--
-- Name: sessions_open; Type: INDEX; Schema: turngate; Owner: -
--

CREATE INDEX sessions_open ON turngate.sessions USING btree (id) WHERE open;


--
-- Name: tags_by_time; Type: INDEX; Schema: turngate; Owner: -
--

CREATE INDEX tags_by_time ON turngate.tags USING btree (tag, updated_at, session_id);


--
-- Name: ledger ledger_added; Type: TRIGGER; Schema: turngate; Owner: -
--

CREATE TRIGGER ledger_added AFTER INSERT ON turngate.ledger REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION turngate.sum_tokens();


--
-- Name: sessions sessions_added; Type: TRIGGER; Schema: turngate; Owner: -
--

CREATE TRIGGER sessions_added AFTER INSERT ON turngate.sessions REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION turngate.follow_sessions();


--
-- Name: sessions sessions_changed; Type: TRIGGER; Schema: turngate; Owner: -
--

CREATE TRIGGER sessions_changed AFTER UPDATE ON turngate.sessions REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION turngate.follow_sessions();


--
-- Name: sessions sessions_removed; Type: TRIGGER; Schema: turngate; Owner: -
--

CREATE TRIGGER sessions_removed AFTER DELETE ON turngate.sessions REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION turngate.follow_sessions();


--
-- PostgreSQL database dump complete
--


