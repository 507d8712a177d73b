! staircase SECONDS - world rank r spins for r + 1 times SECONDS, then all reduce. Ranks are asked
! for only in a communicator that counts backwards. Each prints the CPU time of its reduction.
! $GATE is as in spin.h.
module stairs
contains
  subroutine climb(seconds)
    include 'spin.inc'
  end subroutine

  subroutine wait_at_gate()
    character(4096) :: gate
    logical :: is_open

    call get_environment_variable('GATE', gate)
    if (gate == '') return
    print '(a)', 'waiting'
    flush (6)
    do
      inquire (file=gate, exist=is_open)
      if (is_open) exit
      call sleep(1)
    end do
  end subroutine
end module

! Over TCP, MPICH 4.0 often hangs in MPI_Finalize: this call of UCX's waits for peers that have
! stopped answering. Nothing is in flight by then, so it can be left out.
function ucp_disconnect_nb() bind(c)
  use iso_c_binding
  type(c_ptr) :: ucp_disconnect_nb

  ucp_disconnect_nb = c_null_ptr
end function

program staircase
  use mpi_f08
  use stairs
  type(MPI_Comm) :: backwards
  type(MPI_Group) :: world, reversed
  character(32) :: argument
  double precision :: seconds, before, after
  integer :: ranks, rank, total, i

  call get_command_argument(1, argument)
  read (argument, *) seconds
  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Comm_group(MPI_COMM_WORLD, world)
  call MPI_Group_incl(world, ranks, [(ranks - i, i=1, ranks)], reversed)
  call MPI_Comm_create(MPI_COMM_WORLD, reversed, backwards)
  call MPI_Comm_rank(backwards, rank)
  call wait_at_gate()
  call climb((ranks - rank)*seconds)
  call cpu_time(before)
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call cpu_time(after)
  print *, ranks - 1 - rank, after - before
  call MPI_Finalize()
end program
