#pragma once

#include "core/base/status.h"
#include "core/import/catalogue.h"

namespace ferrite::importer {

// Refuses, before anything is built, a graph that has unsupported operators or recursive functions,
// or that would be too large once inlined.
Status SurveyGraph(const onnx::GraphProto& graph, const Catalogue& catalogue);

// Fails when graphs and function calls nest `depth` deep, if that is beyond the limit.
Status CheckNesting(int depth);
// For the subgraphs written in `model`, which may have been parsed only in part.
Status CheckNesting(const onnx::ModelProto& model);

}  // namespace ferrite::importer
