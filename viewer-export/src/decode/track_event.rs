//! The fields of one `TrackEvent`, with its arguments where they are found without a search.

use super::interned::WordTable;
use super::wire::{Field, Fields, varint};
use crate::proto::AnnotationValue;
use crate::vocabulary::Arg;

/// One is used again and again.
pub struct TrackEvent {
    pub r#type: u32,
    pub category_iid: u64,
    pub name_iid: u64,
    pub track_uuid: Option<u64>,
    pub counter_value: Option<u64>,
    pub double_counter_value: Option<f64>,
    pub first_flow: Option<u64>,
    pub flows: u32,
    pub has_arguments: bool,
    /// The iid of an argument that is not in our vocabulary, or 0.
    pub other_argument: u64,
    /// Counts the events, so that `values` never has to be cleared.
    serial: u64,
    /// For each [`Arg`], the last event that had it, and its value there.
    values: Box<[(u64, AnnotationValue); 256]>,
}

impl TrackEvent {
    pub fn new() -> Self {
        Self {
            r#type: 0,
            category_iid: 0,
            name_iid: 0,
            track_uuid: None,
            counter_value: None,
            double_counter_value: None,
            first_flow: None,
            flows: 0,
            has_arguments: false,
            other_argument: 0,
            serial: 0,
            values: Box::new([(0, AnnotationValue::Bool(false)); 256]),
        }
    }

    #[inline]
    pub fn value(&self, arg: Arg) -> Option<AnnotationValue> {
        let (serial, value) = self.values[usize::from(arg.0)];
        (serial == self.serial).then_some(value)
    }

    #[inline(always)]
    pub fn decode(&mut self, bytes: &[u8], arguments: &WordTable) -> Result<(), &'static str> {
        self.serial += 1;
        (self.r#type, self.category_iid, self.name_iid, self.flows) = (0, 0, 0, 0);
        (self.track_uuid, self.counter_value, self.first_flow) = (None, None, None);
        (self.double_counter_value, self.has_arguments, self.other_argument) = (None, false, 0);
        let mut fields = Fields(bytes);
        loop {
            while let Some((name_iid, value)) = usual_annotation(&mut fields.0) {
                self.add_argument(name_iid, Some(value), arguments);
            }
            let Some(Field { number, value, bytes }) = fields.next()? else { return Ok(()) };
            match number {
                3 => self.category_iid = value,
                4 => self.annotation(bytes, arguments)?,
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
    }

    #[inline(always)]
    fn annotation(&mut self, bytes: &[u8], arguments: &WordTable) -> Result<(), &'static str> {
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
        self.add_argument(name_iid, found, arguments);
        Ok(())
    }

    #[inline(always)]
    fn add_argument(
        &mut self,
        name_iid: u64,
        found: Option<AnnotationValue>,
        arguments: &WordTable,
    ) {
        match (arguments.place(name_iid), found) {
            (Some(place), Some(value)) => {
                (self.values[usize::from(place)], self.has_arguments) = ((self.serial, value), true)
            }
            // One that is named in place has the iid 0, and was drawn for a fact.
            (None, _) => self.other_argument = self.other_argument.max(name_iid),
            (Some(_), None) => {}
        }
    }
}

/// Takes the next field if it is a number or a string as the writer spells them, which a kernel has
/// over a dozen of. That takes a third of the time of going through its fields.
#[inline(always)]
fn usual_annotation(fields: &mut &[u8]) -> Option<(u64, AnnotationValue)> {
    // The tags of a track event's field 4, and of an annotation's 1, 3 and 17.
    let [0x22, length @ ..0x80, rest @ ..] = *fields else { return None };
    let (annotation, rest) = rest.split_at_checked(usize::from(*length))?;
    let (name_iid, is_string, mut bytes) = match annotation {
        [0x08, iid @ ..0x80, 0x18, value @ ..] => (*iid, false, value),
        [0x08, iid @ ..0x80, 0x88, 0x01, value @ ..] => (*iid, true, value),
        _ => return None,
    };
    let value = varint(&mut bytes).ok().filter(|_| bytes.is_empty())?;
    let value =
        if is_string { AnnotationValue::StringIid(value) } else { AnnotationValue::Uint(value) };
    *fields = rest;
    Some((name_iid.into(), value))
}
