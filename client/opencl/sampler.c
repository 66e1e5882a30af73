/* Making and describing samplers. Any thread. */
#include "client/opencl/sampler.h"

#include <utlist.h>

#include "client/opencl/query.h"
#include "proto/wire/arguments.h"

struct _cl_sampler {
    struct entity entity;
    cl_sampler prev, next;
    bool is_normalized;
    cl_addressing_mode addressing;
    cl_filter_mode filter;
};

cl_sampler sampler_find(cl_context context, cl_sampler candidate)
{
    for (cl_sampler each = context->samplers; each; each = each->next)
        if (each == candidate && each->entity.holds)
            return each;
    return NULL;
}

uint32_t sampler_settings(cl_sampler sampler)
{
    return (sampler->is_normalized ? SAMPLER_NORMALIZED : 0) |
           (sampler->filter == CL_FILTER_LINEAR ? SAMPLER_LINEAR : 0) |
           (sampler->addressing - CL_ADDRESS_NONE) * SAMPLER_ADDRESSING;
}

static void destroy(struct entity *entity)
{
    cl_sampler sampler = (cl_sampler)entity;
    DL_DELETE(entity->context->samplers, sampler);
    free(sampler);
}

cl_sampler icd_CreateSampler(cl_context context, cl_bool is_normalized,
                             cl_addressing_mode addressing, cl_filter_mode filter, cl_int *error)
{
    if (!is_valid(context, ENTITY_CONTEXT))
        return created(NULL, CL_INVALID_CONTEXT, error);
    if (context_find_images(context) < 0)
        return created(NULL, CL_INVALID_OPERATION, error);
    if (is_normalized > CL_TRUE || addressing < CL_ADDRESS_NONE ||
        addressing > CL_ADDRESS_MIRRORED_REPEAT ||
        (!is_normalized && addressing >= CL_ADDRESS_REPEAT) ||
        (filter != CL_FILTER_NEAREST && filter != CL_FILTER_LINEAR))
        return created(NULL, CL_INVALID_VALUE, error);
    cl_sampler sampler = malloc(sizeof *sampler);
    if (!sampler)
        return created(NULL, CL_OUT_OF_HOST_MEMORY, error);
    *sampler = (struct _cl_sampler){.is_normalized = is_normalized, addressing, filter};
    ENTER(context);
    entity_init(&sampler->entity, ENTITY_SAMPLER, context, destroy);
    DL_PREPEND(context->samplers, sampler);
    return created(sampler, CL_SUCCESS, error);
}

cl_int icd_RetainSampler(cl_sampler sampler)
{
    return entity_retain(sampler, ENTITY_SAMPLER) ? CL_SUCCESS : CL_INVALID_SAMPLER;
}

cl_int icd_ReleaseSampler(cl_sampler sampler)
{
    return entity_release(sampler, ENTITY_SAMPLER) ? CL_SUCCESS : CL_INVALID_SAMPLER;
}

cl_int icd_GetSamplerInfo(cl_sampler sampler, cl_sampler_info what, size_t room, void *value,
                          size_t *size)
{
    struct query query = {room, value, size};
    if (!is_valid(sampler, ENTITY_SAMPLER))
        return CL_INVALID_SAMPLER;
    switch (what) {
    case CL_SAMPLER_REFERENCE_COUNT:
        return GIVE(query, cl_uint, sampler->entity.references);
    case CL_SAMPLER_CONTEXT:
        return GIVE(query, cl_context, sampler->entity.context);
    case CL_SAMPLER_NORMALIZED_COORDS:
        return GIVE(query, cl_bool, sampler->is_normalized);
    case CL_SAMPLER_ADDRESSING_MODE:
        return GIVE(query, cl_addressing_mode, sampler->addressing);
    case CL_SAMPLER_FILTER_MODE:
        return GIVE(query, cl_filter_mode, sampler->filter);
    default:
        return CL_INVALID_VALUE;
    }
}
