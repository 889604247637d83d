; Left out: the dock is fatal until both doors are open, and the last door is one-way.
(define (domain household)
  (:requirements :strips :typing)
  (:types key door)
  (:predicates (hands-free) (holding ?k - key) (lying ?k - key) (fits ?k - key ?d - door)
               (first ?d - door) (second ?d - door) (open ?d - door) (charged) (finished))
  (:action take
    :parameters (?k - key)
    :precondition (and (hands-free) (lying ?k))
    :effect (and (holding ?k) (not (hands-free)) (not (lying ?k))))
  (:action unlock-first
    :parameters (?d - door ?k - key)
    :precondition (and (first ?d) (holding ?k) (fits ?k ?d))
    :effect (and (open ?d) (hands-free) (not (holding ?k))))
  (:action unlock-second
    :parameters (?d - door ?k - key ?before - door)
    :precondition (and (second ?d) (first ?before) (open ?before) (holding ?k) (fits ?k ?d))
    :effect (and (open ?d) (hands-free) (not (holding ?k))))
  (:action charge
    :parameters (?d - door)
    :precondition (and (first ?d) (open ?d))
    :effect (charged))
  (:action finish
    :parameters (?d - door)
    :precondition (and (second ?d) (open ?d) (charged))
    :effect (finished)))
