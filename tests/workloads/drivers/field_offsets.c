/* field_offsets MODULE STRUCT.FIELD... - print STRUCT_FIELD=OFFSET for each, from the module's BTF.
 */
#include <bpf/btf.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

static void print_offset(const struct btf *types, const char *structure, const char *field)
{
	int id = btf__find_by_name_kind(types, structure, BTF_KIND_STRUCT);
	const struct btf_type *type = id > 0 ? btf__type_by_id(types, id) : NULL;

	for (int i = 0; type && i < btf_vlen(type); i++) {
		if (strcmp(btf__name_by_offset(types, btf_members(type)[i].name_off), field) == 0) {
			printf("%s_%s=%u\n", structure, field, btf_member_bit_offset(type, i) / 8);
			return;
		}
	}
	errx(1, "there is no field %s in struct %s", field, structure);
}

int main(int argc, char **argv)
{
	struct btf *kernel = btf__load_vmlinux_btf();
	struct btf *types = kernel && argc > 1 ? btf__load_module_btf(argv[1], kernel) : NULL;

	if (!types)
		errx(1, "the module has no BTF");
	for (int i = 2; i < argc; i++) {
		const char *structure = strsep(&argv[i], ".");

		print_offset(types, structure, argv[i] ?: "");
	}
	return 0;
}
