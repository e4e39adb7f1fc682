"""The `[limits]` table."""

from pydantic import Field

from turngate.protocol.conversation.uploads import MAX_FILE_TEXT_BYTES
from turngate.settings.values import Count, CountOrZero, Days, Duration, DurationOrZero, Section


class Limits(Section):
    """Times are in seconds. The limits from `sessions_per_user` down do not apply to the operator."""

    tool_timeout: Duration = Field(300, description="How long a tool call waits for its result")
    permission_timeout: Duration = Field(
        900, description="How long a call waits for approval before it is denied"
    )
    hook_timeout: Duration = Field(
        10, description="A [hook](../guides/fastapi.md#hooks) that takes longer stops its message or its call"
    )
    claim_grace: Duration = Field(
        10,
        description="How long a client that is running a tool call may stay disconnected, "
        "and how long a call waits while none of the open pages can run it. "
        "The time starts again when the gateway restarts",
    )
    queue_timeout: Duration = Field(120, description="How long a turn may wait for a runtime process")
    turn_timeout: Duration = Field(3600, description="How long a turn may run")
    steps_per_turn: Count = Field(50, description="The most model requests in a turn, subagents' included")
    resume_attempts: Count = Field(
        3, description="A turn that is resumed this many times in a row without progress ends with an error"
    )
    rpc_timeout: Duration = Field(
        20, description="A runtime process that leaves a request unanswered for this long is replaced"
    )
    idle_session: Duration = Field(
        600,
        description="After this many idle seconds, an ephemeral session ends. A stored session is unloaded "
        "from its runtime process, if it can be restored exactly",
    )
    retention_days: Days = Field(0, description="Delete sessions unused for this many days. 0 keeps them")
    drain_timeout: DurationOrZero = Field(
        20, description="At shutdown, how long the turns that cannot be handed over get to finish"
    )
    heartbeat: Duration = Field(
        15, description="The time between heartbeats on a quiet stream. Keep it below your proxy's timeout"
    )
    stall_timeout: Duration = Field(30, description="A client that reads nothing for this long is dropped")
    lease: Duration = Field(
        10, description="In a cluster, other nodes take over the sessions of one that is silent for this long"
    )
    file_text_bytes: Count = Field(
        200_000,
        le=MAX_FILE_TEXT_BYTES,
        description="The most text that the files of one message give the model. The rest is cut, and the "
        "model is told. It is at most a byte for each token of the provider's `context_window`",
    )
    scheduled_turns_per_second: Count = Field(
        20, description="The most scheduled turns that a node starts in a second, as after downtime"
    )
    sandbox_memory_bytes: Count = Field(
        2 * 1024**3, description="A [sandbox](../guides/sandbox.md) whose processes use more memory is killed"
    )
    sandbox_processes: Count = Field(1024, description="A sandbox with more processes and threads is killed")
    sandbox_disk_bytes: Count = Field(1024**3, description="A sandbox whose files take more bytes is killed")
    webhook_timeout: Duration = Field(15, description="How long a webhook's receiver may take to answer")
    webhook_attempts: Count = Field(
        40, description="How many times a webhook is tried before it is dropped. Forty take about a day"
    )
    webhook_queue: Count = Field(
        100_000,
        description="The most webhooks that wait for one receiver. Beyond that, the oldest are dropped",
    )
    sessions_per_user: Count = Field(1000, description="The most sessions that a user may keep")
    running_turns_per_user: Count = Field(8, description="The most turns that a user may run at once")
    turns_per_minute: Count = Field(60, description="The most turns and steers from a user in a minute")
    requests_per_minute: Count = Field(1200, description="The most API calls from a user in a minute")
    sockets_per_user: Count = Field(64, description="The most WebSocket and SSE connections of a user")
    bytes_per_user: Count = Field(1_000_000_000, description="The most bytes that a user may store")
    ephemeral_bytes: Count = Field(
        256 * 1024 * 1024,
        description="The most bytes that all ephemeral sessions together may keep in one node's memory",
    )
    tokens_per_day: CountOrZero = Field(
        5_000_000,
        description="The most model tokens that a user may spend in a UTC day, checked before each model "
        "request. 0 lifts the limit",
    )
