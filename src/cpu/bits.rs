//! A set of CPU or P numbers that allocates nothing below 64.

#[derive(Clone, Debug, Default)]
pub(super) struct Bits {
    low: u64,
    high: Vec<u64>,
}

impl Bits {
    #[inline]
    pub(super) fn insert(&mut self, number: u32) {
        *self.word(number) |= 1 << (number % 64);
    }

    #[inline]
    pub(super) fn remove(&mut self, number: u32) {
        *self.word(number) &= !(1 << (number % 64));
    }

    #[inline]
    pub(super) fn set(&mut self, number: u32, is_member: bool) {
        if is_member { self.insert(number) } else { self.remove(number) }
    }

    /// Takes out the least member.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<u32> {
        self.first_from(0).inspect(|&number| self.remove(number))
    }

    /// The least member that is at least `from`. Unlike an iterator, it lets the set change between steps.
    #[inline]
    pub(super) fn first_from(&self, from: u32) -> Option<u32> {
        let mut index = from / 64;
        let mut word = if index == 0 { self.low } else { *self.high.get(index as usize - 1)? } & (!0 << (from % 64));
        while word == 0 {
            word = *self.high.get(index as usize)?;
            index += 1;
        }
        Some(index * 64 + word.trailing_zeros())
    }

    #[inline]
    fn word(&mut self, number: u32) -> &mut u64 {
        let Some(index) = (number as usize / 64).checked_sub(1) else { return &mut self.low };
        if index >= self.high.len() {
            self.high.resize(index + 1, 0);
        }
        &mut self.high[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_come_in_order_across_words() {
        let mut bits = Bits::default();
        [191, 0, 64, 63, 70].into_iter().for_each(|number| bits.insert(number));
        bits.remove(64);
        let members: Vec<_> = std::iter::successors(bits.first_from(0), |last| bits.first_from(last + 1)).collect();
        assert_eq!(members, [0, 63, 70, 191]);
    }
}
