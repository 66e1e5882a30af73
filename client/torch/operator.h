/* What the job must know of an operator to forward it, worked out once from its schema. */
#pragma once

#include "proto/torch/parameters.h"

namespace devmux
{

struct Operator {
    struct Parameter {
        Writing writing;
        bool is_loose = false;           /* its numbers cannot change the results' layouts */
        bool is_overwritten = false;     /* and never read */
        bool takes_host_scalars = false; /* tensors of no dimensions */
        bool takes_host_tensors = false;
        bool is_indices = false;
        bool is_output_size = false;
    };

    enum class Results {
        BY_SIGNATURE,
        BY_DATA,
        BY_MASKS,       /* by signature, unless an index is a mask */
        BY_OUTPUT_SIZE, /* by signature, if the argument of that name is given */
    };

    /* How the job can tell its results' layouts for a new signature. See prediction.h. */
    enum class Layouts {
        ASKED,
        BY_META_FUNCTION, /* a structured kernel's, which every device's kernel starts with */
        BY_COMPOSITE,     /* which is every device's kernel */
        BY_QUERY,         /* attention's do not depend on how many keys there are */
        UNCHANGED,        /* it overwrites its first argument, and gives that */
    };

    std::string name; /* "aten::add.Tensor" */
    std::vector<Parameter> parameters;
    std::vector<c10::TypePtr> result_elements;
    Results results = Results::BY_SIGNATURE;
    Layouts layouts = Layouts::ASKED;
    bool is_packaged = false; /* it is from outside ATen */
    bool writes = false, draws_numbers = false, has_precision = false;
    bool bumps_versions = false; /* torch leaves that to the kernel, for the lists that it writes */
};

/* It lasts as long as the process. */
const Operator &operator_for(const c10::OperatorHandle &handle);

/*
 * Whether the operator must be registered by name. torch would take it apart before a fallback saw
 * it, which is slower and changes the bits.
 */
bool is_forwarded_whole(const c10::OperatorHandle &handle);

} // namespace devmux
