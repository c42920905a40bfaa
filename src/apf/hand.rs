//! Shuffle sharding: each flow is dealt a few of its level's queues, so that two flows rarely share them all.

use sha2::{Digest, Sha256};

/// The number that a flow's hand is dealt from.
pub fn flow_hash(schema: &str, distinguisher: &str) -> u64 {
    let digest = Sha256::new().chain_update(schema).chain_update([0]).chain_update(distinguisher).finalize();
    u64::from_le_bytes(std::array::from_fn(|i| digest[i]))
}

/// `hand_size` different queues out of `queues`, in the order dealt, which breaks ties between them.
pub fn deal(mut hash: u64, queues: u32, hand_size: u32) -> Vec<u32> {
    // The hash, read as a mixed-radix number, gives each card's position among the cards still in the deck.
    let mut hand: Vec<u32> = (0..hand_size)
        .map(|dealt| {
            let left = u64::from(queues - dealt);
            let position = hash % left;
            hash /= left;
            position as u32
        })
        .collect();
    // Putting the cards back, last first, turns those positions into positions in the full deck.
    for card in (0..hand.len()).rev() {
        let returned = hand[card];
        for later in &mut hand[card + 1..] {
            *later += u32::from(*later >= returned);
        }
    }
    hand
}
