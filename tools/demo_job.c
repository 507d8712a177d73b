/*
 * demo_job.c - a toy simulation with a fault to find: the last rank holds four times as many
 * particles as the others, which wait for it in MPI_Allreduce. Every rank also runs two OpenCL
 * kernels on a grid.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define STEPS 150
#define PARTICLES 1500
#define GRID_SIDE 256
#define GRID_BYTES (sizeof(float) * GRID_SIDE * GRID_SIDE)

static const char *kernel_source =
	"kernel void diffuse(global const float *from, global float *to) {\n"
	"	int x = get_global_id(0), y = get_global_id(1), n = get_global_size(0);\n"
	"	to[y * n + x] = (from[y * n + (x + 1) % n] + from[y * n + (x + n - 1) % n] +\n"
	"			 from[(y + 1) % n * n + x] + from[(y + n - 1) % n * n + x]) / 4;\n"
	"}\n"
	"kernel void react(global const float *from, global float *to) {\n"
	"	float u = from[get_global_id(0)];\n"
	"	to[get_global_id(0)] = u + 0.1f * u * (1 - u);\n"
	"}\n";

struct grid {
	cl_command_queue queue;
	cl_kernel diffuse, react;
	cl_mem field, scratch;
	float cells[GRID_SIDE * GRID_SIDE];
};

static void check(cl_int status, const char *action)
{
	if (status == CL_SUCCESS)
		return;
	fprintf(stderr, "demo-job: cannot %s (OpenCL error %d)\n", action, status);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static cl_kernel make_kernel(cl_program program, const char *name, cl_mem from, cl_mem to)
{
	cl_int status;
	cl_kernel kernel = clCreateKernel(program, name, &status);

	check(status, "create a kernel");
	check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &from), "set an argument");
	check(clSetKernelArg(kernel, 1, sizeof(cl_mem), &to), "set an argument");
	return kernel;
}

static void set_up_grid(struct grid *grid)
{
	cl_platform_id platform;
	cl_device_id device;
	cl_int status;

	check(clGetPlatformIDs(1, &platform, NULL), "find a platform: install pocl-opencl-icd");
	check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "find a device");

	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);

	check(status, "create a context");
	grid->queue = clCreateCommandQueue(context, device, 0, &status);
	check(status, "create a queue");
	grid->cells[0] = 1;
	grid->field =
		clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, GRID_BYTES, grid->cells, &status);
	check(status, "create a buffer");
	grid->scratch = clCreateBuffer(context, CL_MEM_READ_WRITE, GRID_BYTES, NULL, &status);
	check(status, "create a buffer");

	cl_program program = clCreateProgramWithSource(context, 1, &kernel_source, NULL, &status);

	check(status, "create a program");
	check(clBuildProgram(program, 1, &device, NULL, NULL, NULL), "build the kernels");
	grid->diffuse = make_kernel(program, "diffuse", grid->field, grid->scratch);
	grid->react = make_kernel(program, "react", grid->scratch, grid->field);
}

static __attribute__((noinline)) void advance_grid(struct grid *grid)
{
	const size_t square[] = { GRID_SIDE, GRID_SIDE }, tile[] = { 16, 16 };
	const size_t cells = GRID_SIDE * GRID_SIDE;

	check(clEnqueueNDRangeKernel(grid->queue, grid->diffuse, 2, NULL, square, tile, 0, NULL,
				     NULL),
	      "launch diffuse");
	check(clEnqueueNDRangeKernel(grid->queue, grid->react, 1, NULL, &cells, NULL, 0, NULL,
				     NULL),
	      "launch react");
	check(clEnqueueReadBuffer(grid->queue, grid->field, CL_TRUE, 0, GRID_BYTES, grid->cells, 0,
				  NULL, NULL),
	      "read the grid");
}

static __attribute__((noinline)) double pair_energy(int particles, double spacing)
{
	double energy = 0;

	for (int i = 0; i < particles; i++)
		for (int j = 0; j < PARTICLES; j++)
			energy += 1 / sqrt(spacing + (double)(i - j) * (i - j));
	return energy;
}

int main(int argc, char **argv)
{
	static struct grid grid;
	double total = 0;
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	set_up_grid(&grid);

	int particles = rank == size - 1 ? 4 * PARTICLES : PARTICLES;

	for (int step = 0; step < STEPS; step++) {
		advance_grid(&grid);

		double energy = pair_energy(particles, 1.0 + grid.cells[0]);

		MPI_Allreduce(&energy, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	}
	if (rank == 0)
		printf("energy after %d steps: %.1f\n", STEPS, total);
	MPI_Finalize();
	return 0;
}
