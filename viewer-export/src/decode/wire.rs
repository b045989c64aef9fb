//! Decodes track events by hand, as `encode/wire.rs` encodes them. They are nearly all of a trace, and
//! prost's generic decoder would take longer than the analysis.

const MALFORMED: &str = "a packet is malformed";

/// A message's fields that are still to come.
pub struct Fields<'a>(pub &'a [u8]);

/// A number of any width, or else bytes.
pub struct Field<'a> {
    pub number: u64,
    pub value: u64,
    pub bytes: &'a [u8],
}

#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Result<u64, &'static str> {
    let first = *bytes.split_off_first().ok_or(MALFORMED)?;
    if first < 0x80 {
        return Ok(first.into());
    }
    let mut value = u64::from(first & 0x7f);
    for shift in (7..64).step_by(7) {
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
    pub fn next(&mut self) -> Result<Option<Field<'a>>, &'static str> {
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
    #[inline(always)]
    pub fn decode(packet: &'a [u8]) -> Result<Self, &'static str> {
        let (mut fields, mut envelope) = (Fields(packet), Self::default());
        while let Some(Field { number, value, bytes }) = fields.next()? {
            match number {
                8 => envelope.timestamp = Some(value),
                10 => envelope.sequence = value as u32,
                11 => envelope.track_event = Some(bytes),
                58 => envelope.has_own_clock = true,
                // A `perf_sample` repeats a slice, for Perfetto alone.
                66 => {}
                _ => envelope.has_more = true,
            }
        }
        Ok(envelope)
    }
}
