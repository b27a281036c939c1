//! Records as rows of 32-bit words, and turning a group of them into columns and back.

use fearless_simd::prelude::*;

use super::WORDS;
use crate::kernel::{Vector, WIDEST, Wide};

/// The words in a record of one cache line.
pub(crate) const LINE_WORDS: usize = 16;

/// If `SMALL`, each is one line.
pub(crate) struct Rows<'a, const SMALL: bool> {
    pub all: &'a mut [u32],
    pub words: usize,
}

impl<const SMALL: bool> Rows<'_, SMALL> {
    #[inline(always)]
    pub fn row(&mut self, slot: u32) -> &mut [u32] {
        match SMALL {
            true => &mut self.all.as_chunks_mut::<LINE_WORDS>().0[slot as usize],
            false => &mut self.all[slot as usize * self.words..][..self.words],
        }
    }

    /// Where the squares that cover a record begin. The last may overlap the one before.
    #[inline(always)]
    fn squares(&self, side: usize) -> impl Iterator<Item = usize> + use<SMALL> {
        let words = if SMALL { LINE_WORDS } else { self.words.min(WORDS) };
        (0..words.div_ceil(side)).map(move |it| (it * side).min(words - side))
    }

    #[inline(always)]
    pub fn load<S: Wide>(&mut self, simd: S, slots: &[u32], columns: &mut [Vector<S>; WORDS]) {
        let side = Vector::<S>::LEN;
        for offset in self.squares(side) {
            let mut square = [Vector::<S>::splat(simd, 0); WIDEST];
            for (row, &slot) in square.iter_mut().zip(&slots[..side]) {
                *row = Vector::<S>::from_slice(simd, &self.row(slot)[offset..offset + side]);
            }
            simd.transpose(&mut square);
            columns[offset..offset + side].copy_from_slice(&square[..side]);
        }
    }

    /// `skipped` has a bit for each place in `slots` whose record is to stay as it is.
    #[inline(always)]
    pub fn store<S: Wide>(
        &mut self,
        simd: S,
        slots: &[u32],
        columns: &[Vector<S>; WORDS],
        skipped: u64,
    ) {
        let side = Vector::<S>::LEN;
        for offset in self.squares(side) {
            let mut square = [Vector::<S>::splat(simd, 0); WIDEST];
            square[..side].copy_from_slice(&columns[offset..offset + side]);
            simd.transpose(&mut square);
            for (place, &slot) in slots[..side].iter().enumerate() {
                if skipped >> place & 1 == 0 {
                    square[place].store_slice(&mut self.row(slot)[offset..offset + side]);
                }
            }
        }
    }
}
