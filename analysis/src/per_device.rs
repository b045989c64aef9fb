//! One value for each GPU. Some are visited at every event, where walking a `BTreeMap` takes longer
//! than the visit.

use tracer_events::DeviceId;

/// In the order of their ids.
pub struct PerDevice<T>(Vec<(DeviceId, T)>);

impl<T> Default for PerDevice<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerDevice<T> {
    #[inline]
    pub fn get_or_insert_with(&mut self, device: DeviceId, new: impl FnOnce() -> T) -> &mut T {
        let place = self.0.iter().position(|(id, _)| *id == device);
        let place = place.unwrap_or_else(|| self.insert(device, new));
        &mut self.0[place].1
    }

    #[cold]
    fn insert(&mut self, device: DeviceId, new: impl FnOnce() -> T) -> usize {
        let place = self.0.partition_point(|(id, _)| *id < device);
        self.0.insert(place, (device, new()));
        place
    }

    #[inline]
    pub fn get_or_default(&mut self, device: DeviceId) -> &mut T
    where
        T: Default,
    {
        self.get_or_insert_with(device, T::default)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (DeviceId, &T)> {
        self.0.iter().map(|(id, value)| (*id, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (DeviceId, &mut T)> {
        self.0.iter_mut().map(|(id, value)| (*id, value))
    }

    pub fn into_iter(self) -> impl Iterator<Item = (DeviceId, T)> {
        self.0.into_iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(_, value)| value)
    }
}
