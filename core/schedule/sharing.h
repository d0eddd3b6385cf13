#pragma once

#include <vector>

#include "core/schedule/fusion.h"

// Lets tensors live in memory that exists anyway. Both follow fusion, which says what is stored.
namespace ferrite::schedule {

// Gives an input of a Concat that is stored anyway a home in its window of the result, and drops
// the group that would have copied it there.
void HouseConcatInputs(Dataflow& flow, std::vector<Group>& groups);

// Has a table that is only looked up, as a tied embedding is, read from the packed copy that a
// native node has of it.
void ReadPackedTables(Dataflow& flow);

}  // namespace ferrite::schedule
