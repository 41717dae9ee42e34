//! The ways in which a fake server can misbehave.

use std::time::Duration;

/// A way in which real servers bend or break the protocol. Faults combine, and one that makes no
/// sense for a transport does nothing there.
///
/// For odd tool definitions and results see [`samples`](crate::samples), and for an odd answer to
/// one method see [`FakeServer::on`](crate::FakeServer::on).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Replies turn the id `1` into `"1"`.
    StringIds,
    /// Replies turn the id `1` into `1.0`.
    FloatIds,
    /// Replies have a null id.
    NullIds,
    /// Each reply is the only element of an array.
    BatchWrapped,
    /// A result has `"error": null` beside it, and an error has `"result": null`.
    NullSibling,
    /// Replies lack `"jsonrpc"`.
    MissingJsonrpc,
    /// Replies have a member that JSON-RPC does not define.
    ExtraMembers,
    /// Every `{}` in a reply is `[]`, as PHP writes it.
    EmptyObjectsAsArrays,
    /// Each reply is sent twice, except as a JSON body.
    DuplicateReplies,
    /// A reply to a request that nobody made precedes each reply.
    StrayReplies,
    /// Messages are spread over several lines.
    PrettyPrinted,
    /// Each message is a JSON string that holds its JSON.
    MessagesEncodedTwice,

    /// A byte order mark precedes each line, body and event stream.
    ByteOrderMark,
    /// Messages are in Latin-1, and over HTTP the content type says so.
    Latin1,
    /// The first text block of a result begins with a byte that is not UTF-8.
    InvalidUtf8,
    /// A PHP warning precedes each line and JSON body.
    PhpWarnings,
    /// Output is written one byte at a time, splitting line ends and characters.
    Trickle,
    /// Lines end in CRLF.
    CrLf,

    /// A banner, blank lines, JSON logs and bytes that are not UTF-8 come before each line.
    StdoutNoise,
    /// Messages on stdio have no line end between them.
    Concatenated,
    /// Each line of input is written back, as a terminal does.
    EchoesInput,
    /// The child writes this to standard error when it starts.
    Stderr(String),
    /// The child writes this many bytes to standard error, with no line end, when it starts.
    StderrFlood(usize),
    /// The child exits with this code as soon as it has written to standard error.
    ExitsAtLaunch(i32),
    /// A pipe or child reads nothing for this long.
    SlowStart(Duration),
    /// The command is a launcher, whose own child ignores both the end of input and SIGTERM.
    /// Set it before asking for the command. Unix only.
    StubbornGrandchild,

    /// Every HTTP request gets this status, with an HTML page.
    Status(u16),
    /// Every HTTP request gets this status, with an error that repeats its URL and headers.
    EchoesRequest(u16),
    /// A path without a trailing slash is redirected, with this status, to the path with one.
    TrailingSlashRedirect(u16),
    /// Every HTTP request is redirected, with 307, to this location.
    RedirectTo(String),
    /// A request whose content type has a parameter gets 415.
    RefusesCharset,
    /// Replies have this content type, whatever they hold.
    ContentType(String),
    /// Replies have no content type.
    NoContentType,
    /// Results come under this status, such as 202.
    ResultStatus(u16),
    /// JSON-RPC errors come under this status.
    ErrorStatus(u16),
    /// Notifications get this status instead of 202.
    NotificationStatus(u16),
    /// The listening GET gets this status and an empty body.
    ListenStatus(u16),
    /// The closing DELETE gets this status, and the session stays.
    DeleteStatus(u16),
    /// An unknown session id gets this status instead of 404.
    ExpiredSessionStatus(u16),
    /// Every request after the handshake is told that its session is unknown.
    ForgetsSessions,
    /// A 401 does not say where the resource metadata is, though it is at the well-known path.
    BareChallenge,
    /// There is no resource metadata; the authorization server's is at the server's own origin.
    NoResourceMetadata,

    /// Replies are event streams with comments, empty events, CRLF line ends and a charset.
    OddEventFraming,
    /// Replies are event streams whose events have no `event:` line.
    UnnamedEvents,
    /// Replies are event streams with a comment every 20 ms while they wait.
    KeepAlives,
    /// Replies are event streams that stay open after the reply.
    StreamStaysOpen,
    /// A JSON body has no length, and stays open after the reply.
    BodyStaysOpen,
    /// No blank line ends the event of a message.
    UnendedEvents,
    /// A POST to the URL of the legacy SSE stream gets no response.
    SsePostHangs,
    /// The stream of a legacy call closes early, and goes on for a GET with `Last-Event-ID`.
    InterruptedStreams,
    /// The legacy SSE stream announces this endpoint, to which `?s=SESSION` is added. Posts are
    /// still accepted only at `messages` beside the stream's own path.
    SseEndpoint(String),

    /// `server/discover` gets no answer.
    DiscoverSilent,
    /// `server/discover` gets an error with this code.
    DiscoverError(i64),
    /// `server/discover` gets this status, with an HTML page.
    DiscoverStatus(u16),
    /// `server/discover` gets `{}` as its result.
    DiscoverEmptyResult,
    /// `server/discover` drops the connection, or makes the child exit.
    DiscoverHangsUp,
    /// The result of `initialize` has nothing but the version.
    BareHandshake,
    /// The handshake declares no capabilities, though the server has tools.
    NoCapabilities,

    /// Every page is the first, and has the same cursor.
    RepeatedCursor,
    /// The last page has an empty cursor, which leads back to the first.
    EmptyCursorAtEnd,
    /// The cursor of the second page is the empty string. Set a page size too.
    EmptyCursorIsReal,
    /// The last page has a null cursor.
    NullCursor,
    /// Every page has one more tool and a new cursor.
    EndlessPages,

    /// Calls are accepted and never answered.
    CallNeverAnswered,
    /// After accepting a call, the connection or stream closes, or the child exits.
    CallHangsUp,
    /// The reply to a call is a line, body or event that never ends.
    EndlessReply,
}
