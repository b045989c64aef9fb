//! Decodes track events by hand, as `write/wire.rs` encodes them. They are nearly all of a trace, and
//! prost's generic decoder would take longer than the analysis.

use crate::proto::AnnotationValue;

const MALFORMED: &str = "a packet is malformed";

/// A message's fields that are still to come.
struct Fields<'a>(&'a [u8]);

/// A number of any width, or else bytes.
struct Field<'a> {
    number: u64,
    value: u64,
    bytes: &'a [u8],
}

#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Result<u64, &'static str> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(MALFORMED)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(MALFORMED)
}

#[inline(always)]
pub fn delimited<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], &'static str> {
    let length = varint(bytes)?;
    bytes.split_off(..length as usize).ok_or(MALFORMED)
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn next(&mut self) -> Result<Option<Field<'a>>, &'static str> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let tag = varint(&mut self.0)?;
        let (value, bytes) = match tag & 7 {
            0 => (varint(&mut self.0)?, &[][..]),
            1 => (
                self.0
                    .split_off(..8)
                    .and_then(<[u8]>::first_chunk)
                    .map(|bytes| u64::from_le_bytes(*bytes))
                    .ok_or(MALFORMED)?,
                &[][..],
            ),
            2 => (0, delimited(&mut self.0)?),
            5 => (0, self.0.split_off(..4).ok_or(MALFORMED)?),
            _ => return Err(MALFORMED),
        };
        Ok(Some(Field { number: tag >> 3, value, bytes }))
    }
}

/// A `TracePacket`'s frequent fields.
#[derive(Default)]
pub struct Envelope<'a> {
    pub timestamp: Option<u64>,
    pub has_own_clock: bool,
    pub sequence: u32,
    pub track_event: Option<&'a [u8]>,
    /// It has fields for [`crate::proto::TracePacket`] too.
    pub has_more: bool,
}

impl<'a> Envelope<'a> {
    #[inline]
    pub fn decode(packet: &'a [u8]) -> Result<Self, &'static str> {
        let (mut fields, mut envelope) = (Fields(packet), Self::default());
        while let Some(Field { number, value, bytes }) = fields.next()? {
            match number {
                8 => envelope.timestamp = Some(value),
                10 => envelope.sequence = value as u32,
                11 => envelope.track_event = Some(bytes),
                58 => envelope.has_own_clock = true,
                _ => envelope.has_more = true,
            }
        }
        Ok(envelope)
    }
}

/// A `TrackEvent`. One is used again and again, for its allocation.
#[derive(Default)]
pub struct TrackEvent {
    pub r#type: u32,
    pub category_iid: u64,
    pub name_iid: u64,
    pub track_uuid: Option<u64>,
    pub counter_value: Option<u64>,
    pub double_counter_value: Option<f64>,
    pub first_flow: Option<u64>,
    pub flows: u32,
    /// By the iid of their name.
    pub annotations: Vec<(u64, AnnotationValue)>,
}

impl TrackEvent {
    #[inline]
    pub fn decode(&mut self, bytes: &[u8]) -> Result<(), &'static str> {
        self.annotations.clear();
        (self.r#type, self.category_iid, self.name_iid, self.flows) = (0, 0, 0, 0);
        (self.track_uuid, self.counter_value, self.first_flow) = (None, None, None);
        self.double_counter_value = None;
        let mut fields = Fields(bytes);
        while let Some(Field { number, value, bytes }) = fields.next()? {
            match number {
                3 => self.category_iid = value,
                4 => self.annotations.extend(annotation(bytes)?),
                9 => self.r#type = value as u32,
                10 => self.name_iid = value,
                11 => self.track_uuid = Some(value),
                30 => self.counter_value = Some(value),
                44 => self.double_counter_value = Some(f64::from_bits(value)),
                47 => {
                    (self.first_flow, self.flows) =
                        (self.first_flow.or(Some(value)), self.flows + 1)
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn annotation(bytes: &[u8]) -> Result<Option<(u64, AnnotationValue)>, &'static str> {
    let (mut fields, mut name_iid, mut found) = (Fields(bytes), 0, None);
    while let Some(Field { number, value, .. }) = fields.next()? {
        match number {
            1 => name_iid = value,
            2 => found = Some(AnnotationValue::Bool(value != 0)),
            3 => found = Some(AnnotationValue::Uint(value)),
            4 => found = Some(AnnotationValue::Int(value as i64)),
            5 => found = Some(AnnotationValue::Double(f64::from_bits(value))),
            7 => found = Some(AnnotationValue::Pointer(value)),
            17 => found = Some(AnnotationValue::StringIid(value)),
            _ => {}
        }
    }
    // One that is named in place was drawn for a fact.
    Ok(found.filter(|_| name_iid != 0).map(|value| (name_iid, value)))
}
