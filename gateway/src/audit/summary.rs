//! What the audit log keeps of a request.

use prost::encoding::{DecodeContext, decode_key, skip_field};
use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::{Value, json};

const KEPT_BYTES: usize = 16 << 10;
/// A flag for compression, and a length.
const FRAME_HEADER: usize = 5;

/// The message of a unary call as JSON. Empty if it is malformed, which its service will say.
pub fn summarize(input: &MessageDescriptor, frame: &[u8]) -> String {
    try_summarize(input, frame).map(|summary| summary.to_string()).unwrap_or_default()
}

/// Fields are left out before they are decoded, because one can be a million tasks.
fn try_summarize(input: &MessageDescriptor, frame: &[u8]) -> Option<Value> {
    // As its service will, this reads the first message alone.
    let length = u32::from_be_bytes(frame.get(1..FRAME_HEADER)?.try_into().ok()?);
    let (mut rest, mut kept) = (frame[FRAME_HEADER..].get(..length as usize)?, Vec::new());
    let mut omitted = std::collections::BTreeMap::<String, usize>::new();
    while !rest.is_empty() {
        let (before, (number, wire_type)) = (rest, decode_key(&mut rest).ok()?);
        skip_field(wire_type, number, &mut rest, DecodeContext::default()).ok()?;
        let (bytes, Some(field)) = (&before[..before.len() - rest.len()], input.get_field(number)) else { continue };
        let is_redacted =
            field.options().get_field_by_name("debug_redact").and_then(|option| option.as_bool()) == Some(true);
        // Flags count however large the rest is.
        let has_room = kept.len() + bytes.len() <= KEPT_BYTES + if field.is_list() { 0 } else { 1024 };
        if is_redacted || !has_room {
            *omitted.entry(field.name().to_owned()).or_default() += bytes.len();
        } else if field.name() != "request_id" {
            kept.extend(bytes);
        }
    }
    let options = SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false);
    let message = DynamicMessage::decode(input.clone(), &kept[..]).ok()?;
    let mut summary = message.serialize_with_options(serde_json::value::Serializer, &options).ok()?;
    if !omitted.is_empty() {
        summary["omitted"] = json!(omitted);
    }
    Some(summary)
}
