#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "api/ferrite.hpp"

namespace fuzz {

// One thread, and a budget that keeps each run short.
ferrite::SessionOptions SmallOptions(const std::string& provider);

// Runs the session on made-up inputs of two sizes, and reads every result. May throw.
void Exercise(const ferrite::Session& session);

// Opens and exercises a model or a plan on `cpu`, and on `reference`, whose accesses a sanitizer
// can see. Any error is fine.
void ExerciseFile(std::span<const uint8_t> bytes);

}  // namespace fuzz
