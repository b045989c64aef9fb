//! A map for keys that come in the same order in each step. A step leaves none of our tables in the processor's
//! cache, so a hashed lookup waits for memory twice. This one knows which entry is next, and fetches it early.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::os::memory;

struct Entry<K, V> {
    key: K,
    value: V,
    /// The entry that was last asked for after this one.
    next: u32,
}

pub struct RepeatingMap<K, V> {
    entries: Vec<Entry<K, V>>,
    indices: FxHashMap<K, u32>,
    last: u32,
}

impl<K, V> Default for RepeatingMap<K, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), indices: FxHashMap::default(), last: 0 }
    }
}

impl<K: Copy + Eq + Hash, V> RepeatingMap<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn get(&mut self, key: K) -> Option<&mut V> {
        let last = self.entries.get(self.last as usize)?;
        if last.key != key {
            let next = last.next;
            self.last =
                if self.entries[next as usize].key == key { next } else { self.look_up(key)? };
            let following = self.entries[self.last as usize].next;
            memory::prepare_to_write(&raw const self.entries[following as usize]);
        }
        Some(&mut self.entries[self.last as usize].value)
    }

    #[inline(never)]
    fn look_up(&mut self, key: K) -> Option<u32> {
        let index = *self.indices.get(&key)?;
        self.entries[self.last as usize].next = index;
        Some(index)
    }

    pub fn get_or_insert(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        let index = *self.indices.entry(key).or_insert_with(|| {
            self.entries.push(Entry { key, value: new(), next: 0 });
            self.entries.len() as u32 - 1
        });
        &mut self.entries[index as usize].value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_a_plain_map_does_in_any_order() {
        let (mut random, mut map, mut plain) =
            (fastrand::Rng::with_seed(1), RepeatingMap::default(), FxHashMap::default());
        for turn in 0..5000 {
            let key = if random.u8(..10) == 0 { random.u32(..60) } else { turn / 2 % 20 };
            assert_eq!(map.get(key).copied(), plain.get(&key).copied());
            if random.bool() {
                assert_eq!(*map.get_or_insert(key, || turn), *plain.entry(key).or_insert(turn));
            }
        }
        assert_eq!(map.len(), plain.len());
    }
}
