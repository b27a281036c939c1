//! A declaration that work can hold on to while the host replaces it.

use std::ops::Deref;
use std::sync::Arc;

/// It lends out one spare handle, since counting a new one waits for every pending write to memory.
pub struct Shared<T: ?Sized> {
    own: Arc<T>,
    spare: Option<Arc<T>>,
}

impl<T: ?Sized> Shared<T> {
    pub fn new(own: Arc<T>) -> Self {
        Self { own, spare: None }
    }

    #[inline(always)]
    pub fn lend(&mut self) -> Arc<T> {
        self.spare.take().unwrap_or_else(|| self.own.clone())
    }

    #[inline(always)]
    pub fn take_back(&mut self, lent: Arc<T>) {
        if Arc::ptr_eq(&self.own, &lent) {
            self.spare = Some(lent);
        }
    }
}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = Arc<T>;

    #[inline(always)]
    fn deref(&self) -> &Arc<T> {
        &self.own
    }
}
