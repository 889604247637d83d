; Left out: the ladder breaks, and it can be climbed down.
(define (domain mario)
  (:requirements :adl)
  (:types item)
  (:predicates (upstairs) (downstairs) (lying ?k - item) (holding ?k - item) (door-open))
  (:action go-down-tube
    :precondition (upstairs)
    :effect (and (downstairs) (not (upstairs))))
  (:action take
    :parameters (?k - item)
    :precondition (and (downstairs) (lying ?k))
    :effect (and (holding ?k) (not (lying ?k))))
  (:action climb-ladder
    :precondition (downstairs)
    :effect (and (upstairs) (not (downstairs))))
  (:action open-door
    :precondition (and (upstairs) (forall (?k - item) (holding ?k)))
    :effect (door-open)))
