use super::*;

#[derive(Debug, Default, PartialEq)]
struct Read {
    text: String,
    calls: Vec<[String; 3]>,
    usage: Option<Usage>,
}

fn read_in_pieces(body: &str, size: usize) -> Result<(Read, StopReason)> {
    let (mut stream, mut read) = (Stream::default(), Read::default());
    for piece in body.as_bytes().chunks(size) {
        for delta in stream.push(piece)? {
            match delta {
                Delta::Text(text) => read.text += &text,
                Delta::ToolCall(start) => read.calls.push([start.id, start.name, String::new()]),
                Delta::Arguments(more) => read.calls[more.call as usize][2] += &more.text,
                Delta::Usage(usage) => read.usage = Some(usage),
                other => panic!("unexpected {other:?}"),
            }
        }
    }
    Ok((read, stream.finish()?))
}

/// Reads the events at every piece size, and checks that the size makes no difference.
fn read(events: &[&str]) -> Result<(Read, StopReason)> {
    let body: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    let whole = read_in_pieces(&body, body.len());
    for size in 1..body.len() {
        assert_eq!(read_in_pieces(&body, size), whole, "in pieces of {size}");
    }
    whole
}

fn calls(pieces: &[&str]) -> Vec<[String; 3]> {
    let mut events: Vec<_> =
        pieces.iter().map(|call| format!(r#"{{"choices":[{{"delta":{{"tool_calls":[{call}]}}}}]}}"#)).collect();
    events.push("[DONE]".into());
    read(&events.iter().map(String::as_str).collect::<Vec<_>>()).unwrap().0.calls
}

#[test]
fn sparse_chunks_are_tolerated_and_late_usage_is_kept() {
    let (read, stop) = read(&[
        r#"{"choices":[]}"#,
        r#"{"choices":[{"index":0}],"error":null}"#,
        r#"{"choices":[{"delta":{"role":"assistant","content":null}}]}"#,
        r#"{"choices":[{"delta":{"content":"Olá \"😀\""},"finish_reason":"length"}]}"#,
        r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#,
        r#"{"usage":{"prompt_tokens":240,"completion_tokens":31,"prompt_tokens_details":{"cached_tokens":136}}}"#,
    ])
    .unwrap();
    assert_eq!((read.text.as_str(), stop), ("Olá \"😀\"", StopReason::Length));
    assert_eq!(read.usage, Some(Usage { input: 104, output: 31, context: 271, cache_read: 136, cache_creation: 0 }));
}

#[test]
fn interleaved_calls_follow_their_index() {
    let calls = calls(&[
        r#"{"index":0,"id":"a","function":{"name":"x","arguments":"1"}}"#,
        r#"{"index":1,"id":"a","function":{"name":"y","arguments":"2"}}"#,
        r#"{"index":0,"function":{"arguments":"3"}}"#,
    ]);
    assert_eq!(calls, [["a", "x", "13"], ["a", "y", "2"]]);
}

#[test]
fn a_new_id_starts_a_call_when_the_index_is_missing_or_always_zero() {
    for index in ["", r#""index":0,"#] {
        let calls = calls(&[
            &format!(r#"{{{index}"id":"a","function":{{"name":"x","arguments":"1"}}}}"#),
            &format!(r#"{{{index}"id":"b","function":{{"name":"y","arguments":"2"}}}}"#),
            &format!(r#"{{{index}"function":{{"arguments":"3"}}}}"#),
        ]);
        assert_eq!(calls, [["a", "x", "1"], ["b", "y", "23"]]);
    }
}

#[test]
fn a_stream_that_goes_wrong_is_a_typed_failure() {
    let text = r#"{"choices":[{"delta":{"content":"Hi"}}]}"#;
    for (last, kind, said) in [
        (text, ErrorKind::Unavailable, "ended before"),
        ("{not json", ErrorKind::InvalidResponse, "{not json"),
        (r#"{"error":{"message":"slow down","code":429}}"#, ErrorKind::RateLimited, "slow down"),
        (r#"{"error":{"message":"pay up","type":"insufficient_quota"}}"#, ErrorKind::QuotaExhausted, "pay up"),
    ] {
        let error = read(&[text, last]).unwrap_err();
        assert!(error.kind == kind && error.message.contains(said), "{error:?}");
    }
    let error = read_in_pieces("<html>Welcome</html>", 7).unwrap_err();
    assert!(error.kind == ErrorKind::InvalidResponse && error.message.contains("<html>Welcome"), "{error:?}");
}
